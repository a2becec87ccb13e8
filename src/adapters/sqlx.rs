//! An ID is a BIGINT in every database that sqlx has. Reading a negative one is an error.

#[doc(hidden)]
#[macro_export]
macro_rules! __with_sqlx {
    ($name:ty) => {
        const _: () = {
            use ::std::prelude::rust_2024::*;
            use $crate::__private::sqlx::{self as driver, Decode, Encode, TypeInfo};

            impl<DB: driver::Database> driver::Type<DB> for $name
            where
                i64: driver::Type<DB>,
            {
                fn type_info() -> DB::TypeInfo {
                    <i64 as driver::Type<DB>>::type_info()
                }

                fn compatible(other: &DB::TypeInfo) -> bool {
                    // MySQL's, whose values from 2^63 up then fail as they are read.
                    <i64 as driver::Type<DB>>::compatible(other)
                        || other.name() == "BIGINT UNSIGNED"
                }
            }

            impl<'q, DB: driver::Database> Encode<'q, DB> for $name
            where
                i64: Encode<'q, DB>,
            {
                fn encode_by_ref(
                    &self,
                    buffer: &mut DB::ArgumentBuffer,
                ) -> Result<driver::encode::IsNull, driver::error::BoxDynError> {
                    Encode::encode(i64::from($crate::Id::from(*self)), buffer)
                }
            }

            impl<'r, DB: driver::Database> Decode<'r, DB> for $name
            where
                i64: Decode<'r, DB>,
            {
                fn decode(value: DB::ValueRef<'r>) -> Result<Self, driver::error::BoxDynError> {
                    Ok(<$crate::Id as TryFrom<_>>::try_from(<i64 as Decode<DB>>::decode(value)?)?
                        .into())
                }
            }
        };
    };
}

/// For `WHERE id = ANY($1)`.
#[cfg(feature = "sqlx-postgres")]
#[doc(hidden)]
#[macro_export]
macro_rules! __with_sqlx_postgres {
    ($name:ty) => {
        const _: () = {
            use $crate::__private::sqlx::postgres::{PgHasArrayType, PgTypeInfo};

            impl PgHasArrayType for $name {
                fn array_type_info() -> PgTypeInfo {
                    <i64 as PgHasArrayType>::array_type_info()
                }
            }
        };
    };
}

__with_sqlx!(crate::Id);
#[cfg(feature = "sqlx-postgres")]
__with_sqlx_postgres!(crate::Id);
