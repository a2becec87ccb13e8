//! In an OpenAPI schema an ID is what serde writes: a string with a pattern.

use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

use crate::id::Id;

/// The schema of a plain ID, or of one with this prefix.
pub fn openapi_schema(prefix: Option<&str>) -> RefOr<Schema> {
    let [pattern, description, example] = crate::id::typed::describe(prefix);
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
