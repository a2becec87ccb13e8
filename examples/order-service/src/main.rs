//! An order service whose replicas are identical: each leases its worker id from the database.
//!
//! ```text
//! export DATABASE_URL=postgres://user:password@127.0.0.1/shop ORDERS_KEY=$(openssl rand -hex 32)
//! cargo run
//! curl --json '{"item": "tea"}' 127.0.0.1:3000/orders
//! ```

use std::env;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use flakegen::{Generator, Id, Lease, Opaque, Store};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::PgPool;

#[derive(Clone)]
struct App {
    db: PgPool,
    ids: Generator,
    public: Opaque,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = env::var("DATABASE_URL").context("DATABASE_URL")?;
    let public = Opaque::from_hex(&env::var("ORDERS_KEY").context("ORDERS_KEY")?)?.scope("orders");
    let ids = Generator::builder().lease(Lease::new(&Store::open(&url)?, "orders")).build()?;

    let db = PgPool::connect(&url).await?;
    // The lock keeps replicas that start together from racing to create the table.
    let schema = "SELECT pg_advisory_xact_lock(1);
                  CREATE TABLE IF NOT EXISTS orders (id BIGINT PRIMARY KEY, item TEXT NOT NULL)";
    sqlx::raw_sql(schema).execute(&db).await?;

    let routes = Router::new()
        .route("/orders", get(of_day).post(create))
        .route("/orders/{public_id}", get(one))
        .route("/health", get(health))
        .with_state(App { db, ids: ids.clone(), public });
    let port = env::var("PORT").map_or(Ok(3000), |port| port.parse()).context("PORT")?;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    println!("http://{}", listener.local_addr()?);
    axum::serve(listener, routes)
        .with_graceful_shutdown(async { _ = tokio::signal::ctrl_c().await })
        .await?;
    Ok(ids.close()?)
}

#[derive(Deserialize)]
struct NewOrder {
    item: String,
}

/// A reply to the public would leave out `id` and `created`, which show what `url` hides.
#[derive(Serialize)]
struct Order {
    /// A string in JSON, so that JavaScript does not round it.
    id: Id,
    url: String,
    created: Option<Timestamp>,
    item: String,
}

impl App {
    fn order(&self, (id, item): (Id, String)) -> Order {
        let created = self.ids.layout().decode(id).system_time().try_into().ok();
        Order { id, url: format!("/orders/{}", self.public.encode(id)), created, item }
    }
}

type Reply<T> = Result<Json<T>, StatusCode>;

fn unavailable(error: impl std::fmt::Display) -> StatusCode {
    eprintln!("{error}");
    StatusCode::SERVICE_UNAVAILABLE
}

async fn create(State(app): State<App>, Json(new): Json<NewOrder>) -> Reply<Order> {
    let id = app.ids.next_id_async().await.map_err(unavailable)?;
    let insert = sqlx::query("INSERT INTO orders VALUES ($1, $2)").bind(id).bind(&new.item);
    insert.execute(&app.db).await.map_err(unavailable)?;
    Ok(Json(app.order((id, new.item))))
}

async fn one(State(app): State<App>, Path(public_id): Path<String>) -> Reply<Order> {
    // An opaque ID is not a permission: a real service checks here who is asking.
    let id = app.public.decode(&public_id).map_err(|_| StatusCode::NOT_FOUND)?;
    let select = sqlx::query_as("SELECT id, item FROM orders WHERE id = $1").bind(id);
    let row = select.fetch_optional(&app.db).await.map_err(unavailable)?;
    Ok(Json(app.order(row.ok_or(StatusCode::NOT_FOUND)?)))
}

#[derive(Deserialize)]
struct Page {
    /// In UTC.
    day: Date,
    /// The last ID of the page before.
    after: Option<Id>,
}

/// The primary key serves as the index on time.
async fn of_day(State(app): State<App>, Query(page): Query<Page>) -> Reply<Vec<Order>> {
    let midnight = Offset::UTC.to_timestamp(page.day.into()).and_then(SystemTime::try_from);
    let start = midnight.map_err(|_| StatusCode::BAD_REQUEST)?;
    let ids = app.ids.layout().id_range(start..start + Duration::from_secs(24 * 3600));
    let sql =
        "SELECT id, item FROM orders WHERE id >= $1 AND id < $2 AND id > $3 ORDER BY id LIMIT 100";
    let select =
        sqlx::query_as(sql).bind(ids.start).bind(ids.end).bind(page.after.unwrap_or(Id::MIN));
    let rows = select.fetch_all(&app.db).await.map_err(unavailable)?;
    Ok(Json(rows.into_iter().map(|row| app.order(row)).collect()))
}

async fn health(State(app): State<App>) -> (StatusCode, Json<Value>) {
    let status = app.ids.status();
    let report = json!({
        "worker": status.workers().start,
        "lease_seconds": status.lease_remaining().map(|left| left.as_secs_f64()),
        "store_error": status.last_store_error().map(ToString::to_string),
    });
    (if status.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(report))
}
