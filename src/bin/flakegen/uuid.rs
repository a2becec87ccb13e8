//! `flakegen uuid`

use std::io::{self, Write};

use clap::{Args, Subcommand};
use flakegen::Error;
use flakegen::uuid::{self, Uuid};

use crate::failure::Outcome;
use crate::human::pasted;
use crate::output;

#[derive(Args)]
pub struct Uuids {
    /// How many to print, of those that are not made from a name
    #[arg(short = 'n', long, default_value_t = 1, global = true)]
    count: u64,
    #[command(subcommand)]
    kind: Option<Kind>,
}

#[derive(Subcommand)]
enum Kind {
    /// Time-ordered (the default)
    V7,
    /// Random
    V4,
    /// From the time and a node
    V1 {
        /// 12 hex digits, with or without colons [default: random]
        #[arg(long, value_parser = parse_node)]
        node: Option<[u8; 6]>,
    },
    /// From a name in a namespace, by MD5
    V3(Named),
    /// From a name in a namespace, by SHA-1
    V5(Named),
    /// From a name, as Java's nameUUIDFromBytes
    Java {
        /// Taken as UTF-8
        name: String,
    },
    /// 8 characters from a UUID; not unique
    Short {
        /// [default: random ones]
        #[arg(value_parser = parse_uuid)]
        uuid: Option<Uuid>,
    },
}

#[derive(Args)]
struct Named {
    /// dns, url, oid, x500 or a UUID
    #[arg(value_parser = parse_namespace)]
    namespace: Uuid,
    /// Taken as UTF-8
    name: String,
}

impl Uuids {
    pub fn run(self) -> Outcome {
        match self.kind.unwrap_or(Kind::V7) {
            Kind::V7 => many(self.count, uuid::v7),
            Kind::V4 => many(self.count, uuid::v4),
            Kind::V1 { node } => {
                many(self.count, || node.map_or_else(uuid::v1, uuid::v1_with_node))
            }
            Kind::Short { uuid: None } => {
                many(self.count, || uuid::v4().map(|random| uuid::short(&random)))
            }
            Kind::Short { uuid: Some(given) } => one(uuid::short(&given)),
            Kind::V3(Named { namespace, name }) => one(uuid::v3(&namespace, name.as_bytes())),
            Kind::V5(Named { namespace, name }) => one(uuid::v5(&namespace, name.as_bytes())),
            Kind::Java { name } => one(uuid::java_name(name.as_bytes())),
        }
    }
}

fn one(value: impl std::fmt::Display) -> Outcome {
    Ok(writeln!(io::stdout(), "{value}")?)
}

fn many<T: std::fmt::Display>(count: u64, next: impl Fn() -> Result<T, Error> + Sync) -> Outcome {
    output::stream(count, 1, |count, text| {
        (0..count).try_for_each(|_| Ok(writeln!(text, "{}", next()?)?))
    })
}

fn parse_uuid(text: &str) -> Result<Uuid, String> {
    Uuid::parse_str(pasted::trim(text)).map_err(|error| error.to_string())
}

fn parse_namespace(text: &str) -> Result<Uuid, String> {
    match pasted::trim(text).to_ascii_lowercase().as_str() {
        "dns" => Ok(Uuid::NAMESPACE_DNS),
        "url" => Ok(Uuid::NAMESPACE_URL),
        "oid" => Ok(Uuid::NAMESPACE_OID),
        "x500" => Ok(Uuid::NAMESPACE_X500),
        other => parse_uuid(other).map_err(|_| "expected dns, url, oid, x500 or a UUID".to_owned()),
    }
}

fn parse_node(text: &str) -> Result<[u8; 6], &'static str> {
    hex::FromHex::from_hex(pasted::trim(text).replace([':', '-'], ""))
        .map_err(|_| "expected 12 hex digits")
}
