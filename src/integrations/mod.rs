//! One file for each optional crate that IDs work with.

#[cfg(feature = "opaque")]
pub(crate) mod opaque;
#[cfg(feature = "postgres-types")]
mod postgres;
#[cfg(feature = "serde")]
pub mod serde;
#[cfg(feature = "sqlx")]
mod sqlx;
#[cfg(feature = "tokio")]
mod tokio;
#[cfg(feature = "uuid")]
pub mod uuid;
