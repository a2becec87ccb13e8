//! An ID is a BIGINT for sea-orm, and can be a primary key. Reading a negative one is an error.

#[doc(hidden)]
#[macro_export]
macro_rules! __with_sea_orm {
    ($name:ty) => {
        const _: () = {
            use ::std::prelude::rust_2024::*;
            use $crate::__private::sea_orm::{self as orm, sea_query as query};

            impl From<$name> for orm::Value {
                fn from(id: $name) -> Self {
                    i64::from($crate::Id::from(id)).into()
                }
            }

            impl orm::TryGetable for $name {
                fn try_get_by<I: orm::ColIdx>(
                    row: &orm::QueryResult,
                    column: I,
                ) -> Result<Self, orm::TryGetError> {
                    let id = <$crate::Id as TryFrom<_>>::try_from(
                        <i64 as orm::TryGetable>::try_get_by(row, column)?,
                    );
                    Ok(id.map_err(|error| orm::DbErr::Type(error.to_string()))?.into())
                }
            }

            impl orm::TryFromU64 for $name {
                fn try_from_u64(number: u64) -> Result<Self, orm::DbErr> {
                    <$crate::Id as TryFrom<_>>::try_from(number)
                        .map(Self::from)
                        .map_err(|error| orm::DbErr::Type(error.to_string()))
                }
            }

            impl orm::IntoActiveValue<Self> for $name {
                fn into_active_value(self) -> orm::ActiveValue<Self> {
                    orm::ActiveValue::Set(self)
                }
            }

            impl query::ValueType for $name {
                fn try_from(value: orm::Value) -> Result<Self, query::ValueTypeErr> {
                    let number = <i64 as query::ValueType>::try_from(value)?;
                    <$crate::Id as TryFrom<i64>>::try_from(number)
                        .map(Self::from)
                        .map_err(|_| query::ValueTypeErr)
                }

                fn type_name() -> String {
                    ::core::any::type_name::<Self>().to_owned()
                }

                fn array_type() -> query::ArrayType {
                    query::ArrayType::BigInt
                }

                fn column_type() -> query::ColumnType {
                    query::ColumnType::BigInteger
                }
            }

            impl query::Nullable for $name {
                fn null() -> orm::Value {
                    orm::Value::BigInt(None)
                }
            }
        };
    };
}

__with_sea_orm!(crate::Id);
