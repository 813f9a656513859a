//! Fresh databases for tests. `make test` starts the PostgreSQL server that they use.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Database, Db, Schema};

/// Makes an empty database on the server at `TEST_DATABASE_URL`, and gives its URL.
pub async fn postgres_url() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let url = std::env::var("TEST_DATABASE_URL").expect("TEST_DATABASE_URL is not set; run tests through `make test`");
    let name = format!("test_{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
    let server = url.parse::<Database>().expect("TEST_DATABASE_URL is a URL").open("test");
    let mut session = server.reader().await.expect("PostgreSQL is running");
    session.script(&format!("DROP DATABASE IF EXISTS {name}")).await.expect("the old database is unused");
    session.script(&format!("CREATE DATABASE {name}")).await.expect("the test user may create databases");
    format!("{}/{name}", url.rsplit_once('/').expect("TEST_DATABASE_URL ends with a database").0)
}

/// Runs `test` on a fresh SQLite file and then on a fresh PostgreSQL database, each with `schema` applied.
pub async fn on_both(schema: &Schema, test: impl AsyncFn(Db)) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let postgres = postgres_url().await.parse().expect("a URL");
    for (name, database) in [("SQLite", Database::Sqlite(folder.path().to_owned())), ("PostgreSQL", postgres)] {
        println!("on {name}");
        let db = database.open(schema.service);
        db.prepare(schema).await.expect("the migrations apply");
        test(db).await;
    }
}
