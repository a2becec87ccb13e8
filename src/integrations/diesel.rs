//! An ID is a `BigInt` on every backend of diesel. Reading a negative one is an error.

/// `$inner` borrows what is written in the ID's place, whose type is `$stored`.
#[doc(hidden)]
#[macro_export]
macro_rules! __with_diesel {
    ($name:ty, |$id:ident| $inner:expr, $stored:ty) => {
        const _: () = {
            use $crate::__private::diesel;
            use $crate::__private::diesel::{
                backend::Backend, deserialize, serialize, sql_types::BigInt,
            };

            #[derive(diesel::expression::AsExpression, deserialize::FromSqlRow)]
            #[diesel(foreign_derive, sql_type = BigInt)]
            #[allow(dead_code)]
            struct FlakegenProxy($name);

            impl<DB: Backend> serialize::ToSql<BigInt, DB> for $name
            where
                $stored: serialize::ToSql<BigInt, DB>,
            {
                fn to_sql<'b>(
                    &'b self,
                    out: &mut serialize::Output<'b, '_, DB>,
                ) -> serialize::Result {
                    let $id = self;
                    <$stored as serialize::ToSql<BigInt, DB>>::to_sql($inner, out)
                }
            }

            impl<DB: Backend> deserialize::FromSql<BigInt, DB> for $name
            where
                i64: deserialize::FromSql<BigInt, DB>,
            {
                fn from_sql(value: DB::RawValue<'_>) -> deserialize::Result<Self> {
                    let number = <i64 as deserialize::FromSql<BigInt, DB>>::from_sql(value)?;
                    Ok($crate::Id::try_from(number)?.into())
                }
            }
        };
    };
}

__with_diesel!(crate::Id, |id| &id.0, i64);
