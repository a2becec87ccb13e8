use flakegen::Id;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{OrderId, ids};

#[derive(Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema, utoipa::ToSchema)]
struct Order {
    id: OrderId,
    buyer: Id,
    parent: Option<Id>,
    #[serde(rename = "@batch")]
    batch: Id,
}

fn orders() -> [Order; 3] {
    ids().map(|id| Order { id: id.into(), buyer: id, parent: Some(id), batch: id })
}

#[test]
fn the_schemas_say_what_serde_writes() {
    #[derive(utoipa::OpenApi)]
    #[openapi(components(schemas(Order)))]
    struct Api;
    let openapi = serde_json::to_value(<Api as utoipa::OpenApi>::openapi()).unwrap();
    let (openapi, json) =
        (&openapi["components"]["schemas"], schemars::schema_for!(Order).to_value());
    for (field, name, wrong) in [("id", "OrderId", "usr_11MHQTB098W00"), ("buyer", "Id", "-1")] {
        for schema in [&json["properties"][field], &openapi[name]] {
            let pattern = regex_lite::Regex::new(schema["pattern"].as_str().unwrap()).unwrap();
            let written = orders().map(|order| serde_json::to_value(order).unwrap()[field].clone());
            let matches = |value: &Value| pattern.is_match(value.as_str().unwrap());
            assert!(
                schema["type"] == "string"
                    && written.iter().all(matches)
                    && matches(&schema["examples"][0])
            );
            assert!(!pattern.is_match(wrong));
        }
    }
}

#[test]
fn xml_elements_and_attributes_round_trip() {
    for order in orders() {
        assert_eq!(
            quick_xml::de::from_str::<Order>(&quick_xml::se::to_string(&order).unwrap()).unwrap(),
            order
        );
    }
}

#[test]
fn bson_gets_a_long_on_every_path_with_the_number_adapter() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row(#[serde(with = "flakegen::serde::number")] Id);
    for id in ids() {
        let row = std::collections::BTreeMap::from([("_id".to_owned(), Row(id))]);
        let (document, bytes) =
            (bson::serialize_to_document(&row).unwrap(), bson::serialize_to_vec(&row).unwrap());
        assert_eq!(
            (document.get_i64("_id").unwrap(), document.to_vec().unwrap()),
            (id.into(), bytes.clone())
        );
        assert_eq!(row, bson::deserialize_from_slice(&bytes).unwrap());
        assert_eq!(row, bson::deserialize_from_document(document).unwrap());
    }
}
