//! What a route answers, and how that becomes a response.

use bytes::Bytes;
use flakegen::{Error, ErrorKind};
use http_body_util::Full;
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain; charset=utf-8";

pub struct Answer {
    pub status: StatusCode,
    pub content_type: &'static str,
    pub body: String,
    /// A long body's share of the server's memory, which is given back once the body is sent.
    pub room: Option<OwnedSemaphorePermit>,
}

/// Why a request gets no result: the status, and a message for people.
pub struct Refusal(pub StatusCode, pub String);

impl Answer {
    pub fn ok(content_type: &'static str, body: String) -> Self {
        Self { status: StatusCode::OK, content_type, body, room: None }
    }

    pub fn into_response(self) -> Response<Full<Bytes>> {
        let (status, content_type) = (self.status, self.content_type);
        let body = if self.room.is_some() { Bytes::from_owner(self) } else { self.body.into() };
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = status;
        let mut add =
            |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        // A cached answer is a repeat.
        add(header::CACHE_CONTROL, "no-store");
        add(header::CONTENT_TYPE, content_type);
        match status {
            StatusCode::SERVICE_UNAVAILABLE => add(header::RETRY_AFTER, "1"),
            StatusCode::UNAUTHORIZED => add(header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::METHOD_NOT_ALLOWED => add(header::ALLOW, "GET, HEAD, POST"),
            // The rest of the request's body is unread, so no further request can follow it.
            StatusCode::PAYLOAD_TOO_LARGE | StatusCode::REQUEST_TIMEOUT => {
                add(header::CONNECTION, "close")
            }
            _ => None,
        };
        response
    }
}

impl AsRef<[u8]> for Answer {
    fn as_ref(&self) -> &[u8] {
        self.body.as_bytes()
    }
}

impl From<Refusal> for Answer {
    fn from(Refusal(status, message): Refusal) -> Self {
        Self { status, ..Self::ok(JSON, json!({"error": message}).to_string()) }
    }
}

impl Refusal {
    pub fn bad_request(message: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, message.into())
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, message.into())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidConfig | ErrorKind::InvalidId => StatusCode::BAD_REQUEST,
            ErrorKind::UnknownCounter => StatusCode::NOT_FOUND,
            ErrorKind::CounterStopped => StatusCode::SERVICE_UNAVAILABLE,
            _ if error.retry_after().is_some() => StatusCode::SERVICE_UNAVAILABLE,
            // As many counters are open as may be.
            ErrorKind::Exhausted => StatusCode::INSUFFICIENT_STORAGE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}
