//! An `Id` is a BIGINT for `postgres` and `tokio-postgres`. Reading a negative one is an error.

use bytes::BytesMut;
use postgres_types::{FromSql, IsNull, ToSql, Type, accepts, to_sql_checked};

use crate::id::Id;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

impl ToSql for Id {
    fn to_sql(&self, column: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        i64::from(*self).to_sql(column, out)
    }

    accepts!(INT8);
    to_sql_checked!();
}

impl FromSql<'_> for Id {
    fn from_sql(column: &Type, raw: &[u8]) -> Result<Self, BoxError> {
        Ok(i64::from_sql(column, raw)?.try_into()?)
    }

    accepts!(INT8);
}
