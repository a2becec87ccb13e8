//! What a request asks for: its route and its parameters.

use std::borrow::Cow;
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::CONTENT_TYPE;
use hyper::{HeaderMap, StatusCode};

use super::answer::Refusal;
use crate::human::pasted;

/// The most IDs or numbers in one answer.
pub const MAX_COUNT: usize = 10_000;
const MAX_BODY: usize = 64 << 10;
const BODY_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Ids,
    Counter,
    Convert,
    Health,
    Live,
    Metrics,
    LeafId,
    LeafNumber,
    LeafDecode,
    Unknown,
}

/// Each route's path. One that ends in a slash is followed by a name.
pub const PATHS: [(Route, &str); 9] = [
    (Route::Ids, "/ids"),
    (Route::Counter, "/counters/"),
    (Route::Convert, "/convert"),
    (Route::Health, "/health"),
    (Route::Live, "/live"),
    (Route::Metrics, "/metrics"),
    (Route::LeafId, "/api/snowflake/get/"),
    (Route::LeafNumber, "/api/segment/get/"),
    (Route::LeafDecode, "/decodeSnowflakeId"),
];

impl Route {
    /// The route of `path`, and the name that follows it there, still percent-encoded.
    pub fn of(path: &str) -> (Self, &str) {
        let matches = |&(route, start): &(Self, &str)| {
            let name = path.strip_prefix(start)?;
            (name.is_empty() || start.ends_with('/')).then_some((route, name))
        };
        PATHS.iter().find_map(matches).unwrap_or((Self::Unknown, ""))
    }

    /// The parameters that it takes. `None` where any parameter and method passes, as it does in Leaf.
    pub fn parameters(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Ids => Some(&["n", "format", "prefix"]),
            Self::Counter => Some(&["n", "per", "tz"]),
            Self::Convert => Some(&["from", "to", "prefix", "id"]),
            Self::Health | Self::Live | Self::Metrics => Some(&[]),
            Self::LeafId | Self::LeafNumber | Self::LeafDecode | Self::Unknown => None,
        }
    }
}

/// The parameters of the query and of a posted form, as one query.
pub struct Query<'a>(Cow<'a, str>);

impl<'a> Query<'a> {
    /// Reads any body to its end, so that the connection can carry another request.
    pub async fn read(
        query: &'a str,
        headers: &HeaderMap,
        body: Incoming,
    ) -> Result<Self, Refusal> {
        if body.is_end_stream() {
            return Ok(Self(query.into()));
        }
        // Boxed, so that the usual request does not carry this state around.
        let whole =
            Box::pin(tokio::time::timeout(BODY_WAIT, Limited::new(body, MAX_BODY).collect()));
        let body = match whole.await {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                let message = format!("a request's body has at most {MAX_BODY} bytes");
                return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, message));
            }
            Ok(Err(error)) => return Err(Refusal::bad_request(error.to_string())),
            Err(_) => {
                let message = format!("the request's body did not come within {BODY_WAIT:?}");
                return Err(Refusal(StatusCode::REQUEST_TIMEOUT, message));
            }
        };
        // Many clients call every body a form, so only one with a value counts.
        let kind = headers.get(CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
        let is_form =
            kind.is_some_and(|kind| kind.starts_with(b"application/x-www-form-urlencoded"));
        if is_form && body.contains(&b'=') {
            return Ok(Self(format!("{query}&{}", String::from_utf8_lossy(&body)).into()));
        }
        Ok(Self(query.into()))
    }

    /// Refuses a parameter that is not among `known`, and a second value for any but `id`.
    pub fn check(&self, known: &[&str]) -> Result<(), Refusal> {
        for (name, _) in form_urlencoded::parse(self.0.as_bytes()) {
            if !known.contains(&&*name) {
                let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                let message = format!("unknown parameter \"{name:.40}\"; this route takes {known}");
                return Err(Refusal::bad_request(message));
            }
            if name != "id" && self.all(&name).nth(1).is_some() {
                return Err(Refusal::bad_request(format!("{name} is given more than once")));
            }
        }
        Ok(())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = Cow<'_, str>> {
        let pairs = form_urlencoded::parse(self.0.as_bytes());
        pairs.filter(move |pair| pair.0 == name).map(|pair| pair.1)
    }

    pub fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        self.all(name).next()
    }

    /// The parameter `n`.
    pub fn count(&self) -> Result<usize, Refusal> {
        let count = self.get("n").map_or(Some(1), |text| pasted::trim(&text).parse().ok());
        let wrong = || Refusal::bad_request(format!("n is a whole number from 1 to {MAX_COUNT}"));
        count.filter(|count| (1..=MAX_COUNT).contains(count)).ok_or_else(wrong)
    }
}
