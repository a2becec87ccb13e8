use flakegen::Id;
use sqlx::Connection;

use crate::{OrderId, ids, url};

macro_rules! binds_and_reads_as_bigint {
    ($name:ident, $connection:ty, $url:expr, $placeholder:literal) => {
        #[tokio::test]
        async fn $name() {
            let db = &mut <$connection>::connect(&$url).await.unwrap();
            sqlx::query("CREATE TEMPORARY TABLE t (id BIGINT)").execute(&mut *db).await.unwrap();
            for id in ids() {
                sqlx::query(concat!("INSERT INTO t VALUES (", $placeholder, ")"))
                    .bind(id)
                    .execute(&mut *db)
                    .await
                    .unwrap();
            }
            let all = "SELECT id FROM t ORDER BY id";
            assert_eq!(sqlx::query_scalar::<_, Id>(all).fetch_all(&mut *db).await.unwrap(), ids());
            assert_eq!(
                sqlx::query_scalar::<_, i64>(all).fetch_all(&mut *db).await.unwrap(),
                ids().map(i64::from)
            );

            let one = sqlx::query_scalar(concat!("SELECT id FROM t WHERE id = ", $placeholder));
            let found: OrderId = one.bind(OrderId::new(Id::MAX)).fetch_one(&mut *db).await.unwrap();
            assert_eq!(found.id(), Id::MAX);

            sqlx::query("INSERT INTO t VALUES (-1)").execute(&mut *db).await.unwrap();
            let error = sqlx::query_scalar::<_, Id>(all).fetch_all(&mut *db).await.unwrap_err();
            assert!(error.to_string().contains("negative"), "{error}");
        }
    };
}

binds_and_reads_as_bigint!(sqlx_postgres, sqlx::PgConnection, url("POSTGRES"), "$1");
binds_and_reads_as_bigint!(sqlx_mysql, sqlx::MySqlConnection, url("MYSQL"), "?");
binds_and_reads_as_bigint!(sqlx_sqlite, sqlx::SqliteConnection, "sqlite::memory:", "?");

#[tokio::test]
async fn sqlx_postgres_arrays() {
    let db = &mut sqlx::PgConnection::connect(&url("POSTGRES")).await.unwrap();
    let typed = ids().map(OrderId::new);
    let echoed: Vec<Id> =
        sqlx::query_scalar("SELECT $1::bigint[]").bind(typed).fetch_one(db).await.unwrap();
    assert_eq!(echoed, ids());
}

#[test]
fn the_postgres_crate() {
    let mut db = postgres::Client::connect(&url("POSTGRES"), postgres::NoTls).unwrap();
    for id in ids() {
        let row = db.query_one("SELECT $1::bigint, $1::bigint::text", &[&id]).unwrap();
        assert_eq!((row.get::<_, Id>(0), row.get::<_, String>(1)), (id, id.to_string()));
    }
    let order = OrderId::new(Id::MAX);
    assert_eq!(db.query_one("SELECT $1::bigint", &[&order]).unwrap().get::<_, OrderId>(0), order);
    let row = db.query_one("SELECT -1::bigint, 1::int", &[]).unwrap();
    assert!(format!("{:?}", row.try_get::<_, Id>(0).unwrap_err()).contains("negative"));
    assert!(row.try_get::<_, Id>(1).is_err());
}

#[tokio::test]
async fn sqlx_mysql_unsigned() {
    let db = &mut sqlx::MySqlConnection::connect(&url("MYSQL")).await.unwrap();
    let read = |value: u64| sqlx::query_scalar::<_, Id>("SELECT CAST(? AS UNSIGNED)").bind(value);
    for id in ids() {
        assert_eq!(read(id.get()).fetch_one(&mut *db).await.unwrap(), id);
    }
    assert!(read(1 << 63).fetch_one(db).await.is_err());
}

#[test]
fn rusqlite() {
    let db = rusqlite::Connection::open_in_memory().unwrap();
    for id in ids() {
        let row =
            db.query_row("SELECT ?1, ?2, typeof(?2)", (id, OrderId::new(id)), |row| row.try_into());
        assert_eq!(row, Ok((OrderId::new(id), id, "integer".to_owned())));
    }
    let error = db.query_row("SELECT -1", (), |row| row.get::<_, Id>(0)).unwrap_err();
    assert!(error.to_string().contains("negative"), "{error}");
}
