//! An ID is a `BigInt` on every backend of diesel. Reading a negative one is an error.

/// `$inner` borrows what is written in the ID's place, whose type is `$stored`.
#[doc(hidden)]
#[macro_export]
macro_rules! __with_diesel {
    (@bind $name:ty: $bound:ty, $column:ty) => {
        impl AsExpression<$column> for $bound {
            type Expression = <i64 as AsExpression<$column>>::Expression;

            fn as_expression(self) -> Self::Expression {
                let id: &$name = &self;
                AsExpression::<$column>::as_expression(i64::from($crate::Id::from(*id)))
            }
        }
    };
    ($name:ty, |$id:ident| $inner:expr, $stored:ty) => {
        const _: () = {
            use ::std::prelude::rust_2024::*;
            use $crate::__private::diesel::backend::Backend;
            use $crate::__private::diesel::expression::AsExpression;
            use $crate::__private::diesel::sql_types::{BigInt, Nullable};
            use $crate::__private::diesel::{deserialize, serialize};

            // diesel's derives would need the caller to depend on diesel by that name.
    $crate::__private::with_diesel!(@bind $name: $name, BigInt);
    $crate::__private::with_diesel!(@bind $name: &$name, BigInt);
    $crate::__private::with_diesel!(@bind $name: &&$name, BigInt);
    $crate::__private::with_diesel!(@bind $name: $name, Nullable<BigInt>);
    $crate::__private::with_diesel!(@bind $name: &$name, Nullable<BigInt>);
    $crate::__private::with_diesel!(@bind $name: &&$name, Nullable<BigInt>);

            impl<DB: Backend> deserialize::Queryable<BigInt, DB> for $name
            where
                Self: deserialize::FromSql<BigInt, DB>,
            {
                type Row = Self;

                fn build(id: Self) -> deserialize::Result<Self> {
                    Ok(id)
                }
            }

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

            impl<DB: Backend> serialize::ToSql<Nullable<BigInt>, DB> for $name
            where
                Self: serialize::ToSql<BigInt, DB>,
            {
                fn to_sql<'b>(
                    &'b self,
                    out: &mut serialize::Output<'b, '_, DB>,
                ) -> serialize::Result {
                    <Self as serialize::ToSql<BigInt, DB>>::to_sql(self, out)
                }
            }

            impl<DB: Backend> deserialize::FromSql<BigInt, DB> for $name
            where
                i64: deserialize::FromSql<BigInt, DB>,
            {
                fn from_sql(value: DB::RawValue<'_>) -> deserialize::Result<Self> {
                    let number = <i64 as deserialize::FromSql<BigInt, DB>>::from_sql(value)?;
                    Ok(<$crate::Id as TryFrom<_>>::try_from(number)?.into())
                }
            }
        };
    };
}

__with_diesel!(crate::Id, |id| &id.0, i64);
