//! In a JSON schema an ID is what serde writes: a string with a pattern.

use crate::id::Id;

/// The schema of a plain ID, or of one with this prefix.
pub fn json_schema(prefix: Option<&str>) -> schemars::Schema {
    string(crate::id::typed::describe(prefix))
}

fn string([pattern, description, example]: [String; 3]) -> schemars::Schema {
    schemars::json_schema!({"type": "string", "pattern": pattern, "description": description, "examples": [example]})
}

#[doc(hidden)]
#[macro_export]
macro_rules! __with_schemars {
    ($name:ident, $prefix:expr) => {
        impl $crate::__private::schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> ::std::borrow::Cow<'static, str> {
                ::core::stringify!($name).into()
            }

            fn schema_id() -> ::std::borrow::Cow<'static, str> {
                ::core::any::type_name::<Self>().into()
            }

            fn json_schema(
                _: &mut $crate::__private::schemars::SchemaGenerator,
            ) -> $crate::__private::schemars::Schema {
                $crate::__private::json_schema($prefix)
            }
        }
    };
}

__with_schemars!(Id, None);

#[cfg(feature = "opaque")]
impl<T: crate::TypedId> schemars::JsonSchema for crate::Public<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("Public_{}", T::PREFIX).into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        string(crate::id::public::describe(T::PREFIX))
    }
}
