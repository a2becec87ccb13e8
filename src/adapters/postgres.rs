//! An ID is a BIGINT for `postgres` and `tokio-postgres`. Reading a negative one is an error.

#[doc(hidden)]
#[macro_export]
macro_rules! __with_postgres {
    ($name:ty) => {
        const _: () = {
            use ::std::prelude::rust_2024::*;
            use $crate::__private::postgres_types::{self as types, FromSql, ToSql};

            type Outcome<T> = Result<T, Box<dyn ::std::error::Error + Send + Sync>>;

            impl ToSql for $name {
                fn to_sql(
                    &self,
                    column: &types::Type,
                    out: &mut $crate::__private::BytesMut,
                ) -> Outcome<types::IsNull> {
                    ToSql::to_sql(&i64::from($crate::Id::from(*self)), column, out)
                }

                types::accepts!(INT8);
                types::to_sql_checked!();
            }

            impl FromSql<'_> for $name {
                fn from_sql(column: &types::Type, raw: &[u8]) -> Outcome<Self> {
                    Ok(<$crate::Id as TryFrom<_>>::try_from(<i64 as FromSql>::from_sql(
                        column, raw,
                    )?)?
                    .into())
                }

                types::accepts!(INT8);
            }
        };
    };
}

__with_postgres!(crate::Id);
