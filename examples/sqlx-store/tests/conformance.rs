//! Run under `scripts/with-stores`.

#[test]
fn the_store_does_what_leases_and_counters_need() {
    let url = std::env::var("FLAKEGEN_TEST_POSTGRES").expect("run this under scripts/with-stores");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let pool = runtime.block_on(sqlx::PgPool::connect(&url)).unwrap();
    runtime.block_on(sqlx::query(sqlx_store::TABLE).execute(&pool)).unwrap();

    flakegen::backend::check(|| runtime.block_on(sqlx_store::open(pool.clone()))).unwrap();
}
