//! An ID is an INTEGER for rusqlite. Reading a negative one is an error.

#[doc(hidden)]
#[macro_export]
macro_rules! __with_rusqlite {
    ($name:ty) => {
        const _: () = {
            use ::std::prelude::rust_2024::*;
            use $crate::__private::rusqlite::types;

            impl types::ToSql for $name {
                fn to_sql(&self) -> $crate::__private::rusqlite::Result<types::ToSqlOutput<'_>> {
                    Ok(i64::from($crate::Id::from(*self)).into())
                }
            }

            impl types::FromSql for $name {
                fn column_result(value: types::ValueRef<'_>) -> types::FromSqlResult<Self> {
                    let id = <$crate::Id as TryFrom<_>>::try_from(value.as_i64()?);
                    id.map(Self::from).map_err(|error| types::FromSqlError::Other(error.into()))
                }
            }
        };
    };
}

__with_rusqlite!(crate::Id);
