//! IDs in other crates: serde, the ORMs, schemas and tokio, with one file for each.
//!
//! Where a typed ID needs the same, the file has a macro for `typed_id!` to call. It imports
//! the prelude anew, since the caller may have an `Ok` or a `Result` of its own.

#[cfg(feature = "diesel")]
mod diesel;
#[cfg(feature = "postgres-types")]
mod postgres;
#[cfg(feature = "rusqlite")]
mod rusqlite;
#[cfg(feature = "schemars")]
mod schemars;
#[cfg(feature = "sea-orm")]
mod sea_orm;
#[cfg(feature = "serde")]
pub mod serde;
#[cfg(feature = "sqlx")]
mod sqlx;
#[cfg(feature = "tokio")]
mod tokio;
#[cfg(feature = "utoipa")]
mod utoipa;

/// What `typed_id!` expands to. It is no part of the API, and may change in any release.
#[doc(hidden)]
pub mod private {
    pub use crate::id::typed::{check_prefix, parse, write};

    #[cfg(not(feature = "diesel"))]
    pub use crate::__without as with_diesel;
    #[cfg(feature = "diesel")]
    pub use {crate::__with_diesel as with_diesel, ::diesel};

    #[cfg(not(feature = "postgres-types"))]
    pub use crate::__without as with_postgres;
    #[cfg(feature = "postgres-types")]
    pub use {crate::__with_postgres as with_postgres, ::bytes::BytesMut, ::postgres_types};

    #[cfg(not(feature = "rusqlite"))]
    pub use crate::__without as with_rusqlite;
    #[cfg(feature = "rusqlite")]
    pub use {crate::__with_rusqlite as with_rusqlite, ::rusqlite};

    #[cfg(not(feature = "schemars"))]
    pub use crate::__without as with_schemars;
    #[cfg(feature = "schemars")]
    pub use {super::schemars::json_schema, crate::__with_schemars as with_schemars, ::schemars};

    #[cfg(not(feature = "sea-orm"))]
    pub use crate::__without as with_sea_orm;
    #[cfg(feature = "sea-orm")]
    pub use {crate::__with_sea_orm as with_sea_orm, ::sea_orm};

    #[cfg(not(feature = "serde"))]
    pub use crate::__without as with_serde;
    #[cfg(feature = "serde")]
    pub use {super::serde::typed::read_typed, crate::__with_serde as with_serde, ::serde};

    #[cfg(not(feature = "sqlx"))]
    pub use crate::__without as with_sqlx;
    #[cfg(feature = "sqlx")]
    pub use {crate::__with_sqlx as with_sqlx, ::sqlx};

    #[cfg(feature = "sqlx-postgres")]
    pub use crate::__with_sqlx_postgres as with_sqlx_postgres;
    #[cfg(not(feature = "sqlx-postgres"))]
    pub use crate::__without as with_sqlx_postgres;

    #[cfg(not(feature = "utoipa"))]
    pub use crate::__without as with_utoipa;
    #[cfg(feature = "utoipa")]
    pub use {super::utoipa::openapi_schema, crate::__with_utoipa as with_utoipa, ::utoipa};
}
