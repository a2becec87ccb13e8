//! An order service whose replicas are identical: each leases its worker id from the database.
//!
//! ```text
//! export DATABASE_URL=postgres://user:password@127.0.0.1/shop ORDERS_KEYS=a=$(openssl rand -hex 32)
//! flakegen init --store "$DATABASE_URL" --namespace orders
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
use flakegen::{Generator, Id, Lease, OpaqueKeys, Public, Status, Store};
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use tokio::signal::unix::{SignalKind, signal};
use utoipa::{OpenApi, ToSchema};

flakegen::typed_id!(OrderId, "ord");

#[derive(OpenApi)]
#[openapi(paths(create, one))]
struct Api;

#[derive(Clone)]
struct App {
    db: PgPool,
    ids: Generator,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = env::var("DATABASE_URL").context("DATABASE_URL")?;
    env::var("ORDERS_KEYS").context("ORDERS_KEYS")?.parse::<OpaqueKeys>()?.install()?;
    // `flakegen init --namespace orders` has made the namespace.
    let lease = Lease::new(&Store::open_async(&url).await?, "orders");
    let ids = Generator::builder().lease(lease).build_async().await?;

    let db = PgPool::connect(&url).await?;
    // The lock keeps replicas that start together from racing to create the table.
    let schema = "SELECT pg_advisory_xact_lock(1);
                  CREATE TABLE IF NOT EXISTS orders (id BIGINT PRIMARY KEY, item TEXT NOT NULL)";
    sqlx::raw_sql(schema).execute(&db).await?;

    let routes = Router::new()
        .route("/orders", get(of_day).post(create))
        .route("/orders/{id}", get(one))
        .route("/health", get(health))
        .route("/metrics", get(metrics))
        .route("/openapi.json", get(async || Json(Api::openapi())))
        .with_state(App { db, ids: ids.clone() });
    let port = env::var("PORT").map_or(Ok(3000), |port| port.parse()).context("PORT")?;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stop = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    };
    println!("http://{}", listener.local_addr()?);
    axum::serve(listener, routes).with_graceful_shutdown(stop).await?;
    Ok(ids.close_async().await?)
}

#[derive(Deserialize, ToSchema)]
struct NewOrder {
    item: String,
}

/// It has neither the plain ID nor the time, which would show what the public one hides.
#[derive(Serialize, ToSchema)]
struct Order {
    id: Public<OrderId>,
    item: String,
}

impl Order {
    fn new((id, item): (OrderId, String)) -> Self {
        Self { id: Public(id), item }
    }
}

type Reply<T> = Result<Json<T>, StatusCode>;

fn unavailable(error: impl std::fmt::Display) -> StatusCode {
    eprintln!("{error}");
    StatusCode::SERVICE_UNAVAILABLE
}

#[utoipa::path(post, path = "/orders", request_body = NewOrder, responses((status = OK, body = Order)))]
async fn create(State(app): State<App>, Json(new): Json<NewOrder>) -> Reply<Order> {
    let id = OrderId::from(app.ids.next_id_async().await.map_err(unavailable)?);
    let insert = sqlx::query("INSERT INTO orders VALUES ($1, $2)").bind(id).bind(&new.item);
    insert.execute(&app.db).await.map_err(unavailable)?;
    Ok(Json(Order::new((id, new.item))))
}

#[utoipa::path(get, path = "/orders/{id}", params(("id" = String, Path)), responses((status = OK, body = Order)))]
async fn one(State(app): State<App>, Path(Public(id)): Path<Public<OrderId>>) -> Reply<Order> {
    // A public ID is not a permission: a real service checks here who is asking.
    let select = sqlx::query_as("SELECT id, item FROM orders WHERE id = $1").bind(id);
    let row = select.fetch_optional(&app.db).await.map_err(unavailable)?;
    Ok(Json(Order::new(row.ok_or(StatusCode::NOT_FOUND)?)))
}

#[derive(Deserialize)]
struct Page {
    /// In UTC.
    day: Date,
    /// The last ID of the page before.
    after: Option<Public<OrderId>>,
}

/// The primary key serves as the index on time.
async fn of_day(State(app): State<App>, Query(page): Query<Page>) -> Reply<Vec<Order>> {
    let midnight = Offset::UTC.to_timestamp(page.day.into()).and_then(SystemTime::try_from);
    let start = midnight.map_err(|_| StatusCode::BAD_REQUEST)?;
    let ids = app.ids.layout().id_range(start..start + Duration::from_secs(24 * 3600));
    let sql =
        "SELECT id, item FROM orders WHERE id >= $1 AND id < $2 AND id > $3 ORDER BY id LIMIT 100";
    let select = sqlx::query_as(sql)
        .bind(ids.start)
        .bind(ids.end)
        .bind(page.after.map_or(Id::MIN, |after| after.0.id()));
    let rows = select.fetch_all(&app.db).await.map_err(unavailable)?;
    Ok(Json(rows.into_iter().map(Order::new).collect()))
}

/// Always 200: a store that is away stops every replica's IDs at once, and they can still serve reads.
async fn health(State(app): State<App>) -> Json<Status> {
    Json(app.ids.status())
}

/// In Prometheus's text format.
async fn metrics(State(app): State<App>) -> String {
    let status = app.ids.status();
    let values = [
        ("lease_remaining_seconds", status.lease_remaining().unwrap_or_default().as_secs()),
        ("renewals_total", status.renewals()),
        ("failed_renewals_total", status.failed_renewals()),
        ("waits_total", status.waits()),
        ("worker_changes_total", status.worker_changes()),
    ];
    values.map(|(name, value)| format!("flakegen_{name} {value}\n")).concat()
}
