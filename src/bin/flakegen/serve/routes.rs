//! From a request to its answer, on our routes and on Meituan Leaf's.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use flakegen::{Counters, Error, ErrorKind, Form, Format, Generator, Id, Settings, Store};
use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode, header};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use percent_encoding::percent_decode_str;
use serde_json::json;
use subtle::ConstantTimeEq;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::answer::{Answer, JSON, Refusal, TEXT};
use super::metrics::{self, Totals};
use super::request::{MAX_COUNT, Query, Route};
use crate::form::has_prefix;
use crate::human::pasted;

/// How many IDs the long answers may hold together, until their clients have read them.
const ROOM: usize = 100 * MAX_COUNT;
/// An answer with up to this many IDs is short, and takes no room.
const SHORT: usize = 100;
/// How many answers with metrics can be on their way. With 10,000 counters, each has megabytes.
const SCRAPES: usize = 3;

/// All that the connections share.
pub struct App {
    /// Empty until the worker id is leased.
    pub sources: OnceLock<Sources>,
    /// Whether a signal has come. Relaxed is enough, since it publishes nothing.
    pub is_stopping: AtomicBool,
    pub totals: Totals,
    settings: Settings,
    token: Option<String>,
    zone: TimeZone,
    /// One permit for each ID that a long answer holds, which bounds the memory of answers that are not read yet.
    room: Arc<Semaphore>,
    /// One permit for each answer with metrics.
    scrapes: Arc<Semaphore>,
}

/// Where the IDs and the numbers come from.
pub struct Sources {
    pub ids: Generator,
    /// `None` without `--store`, as is the next.
    pub store: Option<Store>,
    pub counters: Option<Counters>,
}

impl App {
    pub fn new(settings: Settings, token: Option<String>, zone: TimeZone) -> Self {
        let (sources, is_stopping, totals) = Default::default();
        let [room, scrapes] = [ROOM, SCRAPES].map(|size| Arc::new(Semaphore::new(size)));
        Self { sources, is_stopping, totals, settings, token, zone, room, scrapes }
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Answer {
        let (head, body) = request.into_parts();
        let (route, name) = Route::of(head.uri.path());
        let answer = self.route(route, name, &head, body).await.unwrap_or_else(Answer::from);
        self.totals.add_request(route, answer.status);
        answer
    }

    async fn route(
        &self,
        route: Route,
        name: &str,
        head: &Parts,
        body: Incoming,
    ) -> Result<Answer, Refusal> {
        let query = Query::read(head.uri.query().unwrap_or(""), &head.headers, body).await?;
        // A probe seldom has the token.
        let is_admitted = self.admits(head);
        if !is_admitted && !matches!(route, Route::Health | Route::Live) {
            let message = "give the token, as Authorization: Bearer TOKEN";
            return Err(Refusal(StatusCode::UNAUTHORIZED, message.into()));
        }
        if let Some(known) = route.parameters() {
            if !matches!(head.method, Method::GET | Method::HEAD | Method::POST) {
                return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "use GET or POST".into()));
            }
            query.check(known)?;
        }
        // The answer to HEAD has no body, so it uses up no number.
        let wanted = |count: usize| if head.method == Method::HEAD { 0 } else { count };
        match route {
            Route::Ids => self.ids(&query, wanted(query.count()?)).await,
            Route::Counter => self.numbers(name, &query, wanted(query.count()?)).await,
            Route::Convert => self.convert(&query).await,
            Route::Health => Ok(self.health(is_admitted)),
            Route::Live => Ok(Answer::ok(JSON, r#"{"is_live":true}"#.into())),
            Route::Metrics => self.metrics().await,
            Route::LeafId => as_leaf(self.draw_ids(wanted(1)).await),
            Route::LeafNumber => {
                as_leaf(self.draw_numbers(name.strip_suffix('/').unwrap_or(name), wanted(1)).await)
            }
            Route::LeafDecode => Ok(self.decode(&query)),
            Route::Unknown => Err(Refusal(
                StatusCode::NOT_FOUND,
                "the routes are /ids, /counters/NAME, /convert, /health, /live and /metrics".into(),
            )),
        }
    }

    /// Whether the request has the token, if one is needed.
    fn admits(&self, head: &Parts) -> bool {
        let Some(token) = &self.token else { return true };
        let given = head.headers.get(header::AUTHORIZATION).and_then(|text| text.to_str().ok());
        given.and_then(|text| text.split_once(' ')).is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case("bearer")
                && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
        })
    }

    async fn ids(&self, query: &Query<'_>, count: usize) -> Result<Answer, Refusal> {
        let form = match (query.get("format"), query.get("prefix")) {
            (None, None) => Form::Plain(Format::Decimal),
            (name, prefix) => {
                let form =
                    self.settings.form(name.as_deref().unwrap_or("typed"), prefix.as_deref());
                // A form that cannot write is refused before any ID is used up.
                form.and_then(|form| form.encode(Id::MIN).map(|_| form))?
            }
        };
        let room = self.take_room(count).await?;
        let ids = self.draw_ids(count).await?;
        match form {
            Form::Plain(format) => list("ids", ids.iter().map(|id| Ok(id.encode(format))), room),
            form => list("ids", ids.iter().map(|&id| form.encode(id)), room),
        }
    }

    async fn numbers(
        &self,
        name: &str,
        query: &Query<'_>,
        count: usize,
    ) -> Result<Answer, Refusal> {
        let room = self.take_room(count).await?;
        let Some(period) = query.get("per") else {
            if query.get("tz").is_some() {
                return Err(Refusal::bad_request("tz goes with per=day, month or year"));
            }
            let numbers = self.draw_numbers(name, count).await?;
            return list("numbers", numbers.iter().map(|n| Ok(n.encode(Format::Decimal))), room);
        };
        // In a query, the sign of +08:00 reads as a space.
        let zone = query.get("tz").map(|zone| zone.replace(' ', "+"));
        let zone = zone.as_deref().or(self.settings.text("tz")).unwrap_or("UTC");
        let (counters, name) = (self.counters().await?, counter_name(name)?);
        let counter = counters.dated_async(&name, period.parse()?, zone).await?;
        let numbers = counter.next_numbers_async(count).await?;
        self.totals.numbers.fetch_add(count as u64, Relaxed);
        list("numbers", numbers.iter().map(|number| Ok(number.to_string())), room)
    }

    async fn convert(&self, query: &Query<'_>) -> Result<Answer, Refusal> {
        let [from, to] = ["from", "to"].map(|side| query.get(side).unwrap_or("decimal".into()));
        let prefix = query.get("prefix");
        // The prefix goes to the side that has one. If neither has, `to` refuses it.
        let from_prefix = prefix.as_deref().filter(|_| has_prefix(&from));
        let to_prefix = prefix.as_deref().filter(|_| has_prefix(&to) || from_prefix.is_none());
        let (from, to) =
            (self.settings.form(&from, from_prefix)?, self.settings.form(&to, to_prefix)?);
        let count = query.all("id").count();
        if !(1..=MAX_COUNT).contains(&count) {
            return Err(Refusal::bad_request(format!("give id=ID from 1 to {MAX_COUNT} times")));
        }
        let room = self.take_room(count).await?;
        list("ids", query.all("id").map(|text| to.encode(from.parse(&text)?)), room)
    }

    fn health(&self, is_admitted: bool) -> Answer {
        let sources = self.sources.get();
        let status = sources.map(|sources| sources.ids.status());
        let is_ready = status.as_ref().is_some_and(|status| status.is_ready())
            && !self.is_stopping.load(Relaxed);
        let mut body = json!({});
        if let Some(sources) = sources.filter(|_| is_admitted) {
            body = json!(status);
            body["warnings"] = sources.warnings().into();
        }
        body["is_ready"] = is_ready.into();
        let status = if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        Answer { status, ..Answer::ok(JSON, body.to_string()) }
    }

    async fn metrics(&self) -> Result<Answer, Refusal> {
        let sources = self.started().await?;
        let room = Some(self.take(&self.scrapes, 1).await?);
        // Other requests move to another thread meanwhile.
        let text = tokio::task::block_in_place(|| {
            let counters = sources.counters.as_ref().map_or(Vec::new(), Counters::statuses);
            metrics::text(&self.totals, &sources.ids.status(), sources.warnings().len(), &counters)
        });
        Ok(Answer { room, ..Answer::ok(metrics::CONTENT_TYPE, text) })
    }

    fn decode(&self, query: &Query<'_>) -> Answer {
        let id = pasted::trim(&query.get("snowflakeId").unwrap_or_default()).parse();
        let body = match id.map(|id| self.settings.layout().decode(id)) {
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
        Answer::ok(JSON, body.to_string())
    }

    async fn draw_ids(&self, count: usize) -> Result<Vec<Id>, Refusal> {
        let (generator, mut ids) = (&self.started().await?.ids, vec![Id::MIN; count]);
        match generator.fill_async(&mut ids).await {
            // The library's message points to `status()`, which a client cannot call.
            Err(error) if error.kind() == ErrorKind::LeaseExpired => {
                let cause = generator.status().last_store_error().map(Error::to_string);
                let cause = cause.unwrap_or_else(|| "the store has not answered yet".into());
                return Err(Refusal::unavailable(format!("the lease has run out: {cause}")));
            }
            filled => filled?,
        }
        self.totals.ids.fetch_add(count as u64, Relaxed);
        Ok(ids)
    }

    async fn draw_numbers(&self, name: &str, count: usize) -> Result<Vec<Id>, Refusal> {
        let counter = self.counters().await?.get_async(&counter_name(name)?).await?;
        let mut numbers = vec![Id::MIN; count];
        counter.fill_async(&mut numbers).await?;
        self.totals.numbers.fetch_add(count as u64, Relaxed);
        Ok(numbers)
    }

    async fn counters(&self) -> Result<&Counters, Refusal> {
        let message = "this server has no counters, since it has no --store";
        let counters = self.started().await?.counters.as_ref();
        counters.ok_or_else(|| Refusal(StatusCode::NOT_FOUND, message.into()))
    }

    /// Waits for the worker id, up to `max_wait`. The port opens first, so a request may come a moment too early.
    async fn started(&self) -> Result<&Sources, Refusal> {
        let mut asked = None;
        loop {
            if let Some(sources) = self.sources.get() {
                return Ok(sources);
            }
            if asked.get_or_insert_with(Instant::now).elapsed() > self.settings.max_wait() {
                return Err(Refusal::unavailable("the server still waits for its worker id"));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Waits until there is memory for an answer of `count` IDs. Call it before any is used up.
    async fn take_room(&self, count: usize) -> Result<Option<OwnedSemaphorePermit>, Refusal> {
        Ok(if count > SHORT { Some(self.take(&self.room, count).await?) } else { None })
    }

    async fn take(
        &self,
        from: &Arc<Semaphore>,
        count: usize,
    ) -> Result<OwnedSemaphorePermit, Refusal> {
        let share = Arc::clone(from).acquire_many_owned(count as u32);
        match Box::pin(tokio::time::timeout(self.settings.max_wait(), share)).await {
            Ok(Ok(share)) => Ok(share),
            _ => Err(Refusal::unavailable("too many long answers wait for their clients")),
        }
    }
}

impl Sources {
    fn warnings(&self) -> Vec<String> {
        self.store.as_ref().map_or(Vec::new(), Store::warnings)
    }
}

fn counter_name(encoded: &str) -> Result<Cow<'_, str>, Refusal> {
    let name = percent_decode_str(encoded).decode_utf8();
    name.map_err(|_| Refusal::bad_request("a counter's name is UTF-8"))
}

/// One bare number. Leaf's clients know no failure but 500.
fn as_leaf(drawn: Result<Vec<Id>, Refusal>) -> Result<Answer, Refusal> {
    let ids = drawn.map_err(|refusal| Refusal(StatusCode::INTERNAL_SERVER_ERROR, refusal.1))?;
    Ok(Answer::ok(TEXT, ids.first().map(Id::to_string).unwrap_or_default()))
}

/// `{"KEY":["TEXT",...]}`, as strings, since JavaScript would round a number. No text of an ID needs
/// escaping. With no texts, which is for HEAD, the body is empty and so no length is sent.
fn list(
    key: &str,
    texts: impl Iterator<Item = Result<impl Deref<Target = str>, Error>>,
    room: Option<OwnedSemaphorePermit>,
) -> Result<Answer, Refusal> {
    let mut body = String::with_capacity(16 + 22 * texts.size_hint().0);
    for text in texts {
        body.extend(if body.is_empty() { ["{\"", key, "\":["] } else { [",", "", ""] });
        body.extend(["\"", &text?, "\""]);
    }
    if !body.is_empty() {
        body += "]}";
    }
    Ok(Answer { room, ..Answer::ok(JSON, body) })
}
