//! In an OpenAPI schema an ID is what serde writes: a string with a pattern.

use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

use crate::id::Id;

/// The schema of a plain ID, or of one with this prefix.
pub fn openapi_schema(prefix: Option<&str>) -> RefOr<Schema> {
    string(crate::id::typed::describe(prefix))
}

fn string([pattern, description, example]: [String; 3]) -> RefOr<Schema> {
    let string = ObjectBuilder::new().schema_type(Type::String).pattern(Some(pattern));
    string.description(Some(description)).examples([example]).into()
}

#[doc(hidden)]
#[macro_export]
macro_rules! __with_utoipa {
    ($name:ident, $prefix:expr) => {
        const _: () = {
            use $crate::__private::utoipa::{PartialSchema, ToSchema, openapi};

            impl PartialSchema for $name {
                fn schema() -> openapi::RefOr<openapi::Schema> {
                    $crate::__private::openapi_schema($prefix)
                }
            }

            impl ToSchema for $name {}
        };
    };
}

__with_utoipa!(Id, None);

/// It is this trait, and not `PartialSchema`, that utoipa's derive asks of a generic field.
#[cfg(feature = "opaque")]
impl<T: crate::TypedId> utoipa::__dev::ComposeSchema for crate::Public<T> {
    fn compose(_: Vec<RefOr<Schema>>) -> RefOr<Schema> {
        string(crate::id::public::describe(T::PREFIX))
    }
}

#[cfg(feature = "opaque")]
impl<T: crate::TypedId> utoipa::ToSchema for crate::Public<T> {}
