//! From a request to its answer, on our routes and on Meituan Leaf's.

use std::borrow::Cow;

use flakegen::{Error, ErrorKind, Format, Generator, Id};
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, StatusCode};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use percent_encoding::percent_decode_str;
use serde_json::json;
use subtle::ConstantTimeEq;

use super::counters::Counters;
use super::metrics;
use crate::human::pasted;

const MAX_COUNT: usize = 10_000;
const JSON: &str = "application/json";
const TEXT: &str = "text/plain; charset=utf-8";

pub struct App {
    pub ids: Generator,
    /// `None` without a store.
    pub counters: Option<Counters>,
    pub token: Option<String>,
    pub zone: TimeZone,
}

type Response = hyper::Response<String>;

#[derive(Clone)]
pub struct Refusal(pub StatusCode, pub String);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::UnknownCounter => StatusCode::NOT_FOUND,
            _ if error.retry_after().is_some() => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

impl App {
    pub async fn answer<B>(&self, request: &Request<B>) -> Response {
        let (path, query) = (request.uri().path(), request.uri().query().unwrap_or(""));
        let outcome = if !self.admits(request) {
            match path {
                // A probe seldom has the token.
                "/health" => Ok(self.health(false)),
                _ => Err(Refusal(
                    StatusCode::UNAUTHORIZED,
                    "give the token, as Authorization: Bearer TOKEN".into(),
                )),
            }
        } else if let Some(outcome) = self.as_leaf(path, query).await {
            // Leaf's clients know no other failure.
            outcome.map_err(|refusal| Refusal(StatusCode::INTERNAL_SERVER_ERROR, refusal.1))
        } else if matches!(*request.method(), Method::GET | Method::POST) {
            self.as_ourselves(path, query).await
        } else {
            Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "use GET or POST".into()))
        };
        outcome.unwrap_or_else(refuse)
    }

    fn admits<B>(&self, request: &Request<B>) -> bool {
        let Some(token) = &self.token else { return true };
        let given =
            request.headers().get(header::AUTHORIZATION).and_then(|text| text.to_str().ok());
        given.and_then(|text| text.split_once(' ')).is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case("bearer")
                && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
        })
    }

    async fn as_ourselves(&self, path: &str, query: &str) -> Result<Response, Refusal> {
        match (path, path.strip_prefix("/counters/")) {
            ("/ids", _) => {
                let mut ids = vec![Id::MIN; count(query)?];
                self.ids.fill_async(&mut ids).await?;
                Ok(list("ids", &ids))
            }
            (_, Some(name)) => {
                let mut numbers = vec![Id::MIN; count(query)?];
                self.draw(name, &mut numbers).await?;
                Ok(list("numbers", &numbers))
            }
            ("/health", _) => Ok(self.health(true)),
            ("/metrics", _) => Ok(response(
                StatusCode::OK,
                "text/plain; version=0.0.4; charset=utf-8",
                metrics::text(self),
            )),
            _ => Err(Refusal(
                StatusCode::NOT_FOUND,
                "the routes are /ids, /counters/NAME, /health and /metrics".into(),
            )),
        }
    }

    /// `None` if `path` is none of Leaf's.
    async fn as_leaf(&self, path: &str, query: &str) -> Option<Result<Response, Refusal>> {
        let mut id = [Id::MIN];
        let filled = if path.starts_with("/api/snowflake/get/") {
            self.ids.fill_async(&mut id).await.map_err(Refusal::from)
        } else if let Some(name) = path.strip_prefix("/api/segment/get/") {
            self.draw(name, &mut id).await
        } else {
            return (path == "/decodeSnowflakeId").then(|| Ok(self.decode(query)));
        };
        Some(filled.map(|()| response(StatusCode::OK, TEXT, id[0].to_string())))
    }

    async fn draw(&self, name: &str, numbers: &mut [Id]) -> Result<(), Refusal> {
        let unconfigured = || {
            Refusal(
                StatusCode::NOT_FOUND,
                "this server has no counters, since it has no --store".into(),
            )
        };
        let counters = self.counters.as_ref().ok_or_else(unconfigured)?;
        let name = percent_decode_str(name).decode_utf8();
        let name =
            name.map_err(|_| Refusal(StatusCode::BAD_REQUEST, "a counter's name is UTF-8".into()))?;
        counters.fill(&name, numbers).await
    }

    fn decode(&self, query: &str) -> Response {
        let id = pasted::trim(&parameter(query, "snowflakeId").unwrap_or_default()).parse();
        let body = match id.map(|id| self.ids.layout().decode(id)) {
            Ok(parts) => {
                let millis = parts.unix_millis();
                let time = Timestamp::from_millisecond(millis.try_into().unwrap_or(i64::MAX))
                    .unwrap_or(Timestamp::MAX);
                let time = self.zone.to_datetime(time).strftime("%Y-%m-%d %H:%M:%S%.3f");
                json!({
                    "timestamp": format!("{millis}({time})"),
                    "workerId": parts.worker().to_string(),
                    "sequenceId": parts.sequence().to_string(),
                })
            }
            Err(error) => json!({"errorMsg": Error::to_string(&error)}),
        };
        response(StatusCode::OK, JSON, body.to_string())
    }

    fn health(&self, is_admitted: bool) -> Response {
        let status = self.ids.status();
        let code = if status.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        let body = if is_admitted { json!(status) } else { json!({"is_ready": status.is_ready()}) };
        response(code, JSON, body.to_string())
    }
}

fn parameter<'a>(query: &'a str, name: &str) -> Option<Cow<'a, str>> {
    form_urlencoded::parse(query.as_bytes()).find(|pair| pair.0 == name).map(|pair| pair.1)
}

fn count(query: &str) -> Result<usize, Refusal> {
    let count = parameter(query, "n").map_or(Some(1), |text| pasted::trim(&text).parse().ok());
    let wrong =
        || Refusal(StatusCode::BAD_REQUEST, format!("n is a whole number from 1 to {MAX_COUNT}"));
    count.filter(|count| (1..=MAX_COUNT).contains(count)).ok_or_else(wrong)
}

/// As strings, since JavaScript would round a number.
fn list(key: &str, ids: &[Id]) -> Response {
    let mut body = String::with_capacity(16 + 22 * ids.len());
    body.extend(["{\"", key, "\":["]);
    ids.iter().for_each(|id| body.extend(["\"", &id.encode(Format::Decimal), "\","]));
    body.pop();
    response(StatusCode::OK, JSON, body + "]}")
}

fn refuse(Refusal(status, message): Refusal) -> Response {
    response(status, JSON, json!({"error": message}).to_string())
}

fn response(status: StatusCode, content_type: &'static str, body: String) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let mut add =
        |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
    // A cached answer is a repeat.
    add(header::CACHE_CONTROL, "no-store");
    add(header::CONTENT_TYPE, content_type);
    match status {
        StatusCode::SERVICE_UNAVAILABLE => add(header::RETRY_AFTER, "1"),
        StatusCode::UNAUTHORIZED => add(header::WWW_AUTHENTICATE, "Bearer"),
        StatusCode::METHOD_NOT_ALLOWED => add(header::ALLOW, "GET, POST"),
        _ => None,
    };
    response
}
