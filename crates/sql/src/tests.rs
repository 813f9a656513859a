use crate::{testing::on_each_database, *};

const TABLE: &str = "CREATE TABLE things (id BIGINT PRIMARY KEY CHECK (id >= 0), name TEXT, body BYTEA)";
const SCHEMA: Schema = Schema { service: "test", migrations: &[TABLE] };

#[tokio::test]
async fn any_number_of_rows_makes_the_round_trip_with_nulls_and_nul_bytes() {
    on_each_database(&SCHEMA, async |db| {
        let rows = (0..203_i64).map(|id| values![id, (id % 2 == 1).then_some("007"), b"a\0b".as_slice()]);
        assert_eq!(db.execute_rows("INSERT INTO things {rows}", rows.collect()).await.unwrap(), 203);
        let sql = "WITH wanted (id) AS ({rows}) SELECT id, name, body FROM wanted JOIN things USING (id)";
        let wanted = (200..300_i64).map(|id| values![id]).collect();
        let rows = db.reader().await.unwrap().fetch_rows(sql, wanted).await.unwrap();
        let mut found: Vec<(i64, Option<&str>, String)> =
            rows.iter().map(|row| (row.get(0).unwrap(), row.get(1).unwrap(), row.text(2).unwrap())).collect();
        found.sort();
        let body = || "a\0b".to_owned();
        assert_eq!(found, [(200, None, body()), (201, Some("007"), body()), (202, None, body())]);
    })
    .await;
}

struct Insert(Db);

impl Batch for Insert {
    type Item = i64;
    type Output = usize;

    async fn run(&self, ids: &[i64]) -> Result<Vec<usize>, SqlError> {
        self.0.execute_rows("INSERT INTO things (id) {rows}", ids.iter().map(|id| values![*id]).collect()).await?;
        Ok(vec![ids.len(); ids.len()])
    }
}

#[tokio::test]
async fn waiting_items_share_a_commit_and_a_bad_one_fails_alone() {
    on_each_database(&SCHEMA, async |db| {
        let (batcher, task) = Batcher::new(&db, Insert(db.clone()));
        let answers: Vec<_> = (0..100).map(|id| batcher.exchange(if id == 70 { -1 } else { id })).collect();
        tokio::spawn(task);
        for answer in answers {
            match answer.await {
                (-1, answer) => assert!(!answer.unwrap_err().is_transient()),
                (0..50, answer) => assert_eq!(answer.unwrap(), 50),
                (_, answer) => assert!(answer.is_ok()),
            }
        }
        assert_eq!(db.fetch("SELECT id FROM things", vec![]).await.unwrap().len(), 99);
    })
    .await;
}

#[tokio::test]
async fn migrations_apply_once_and_whole_and_a_newer_database_is_refused() {
    const NEXT: Schema = Schema { service: "test", migrations: &[TABLE, "INSERT INTO things (id) VALUES (1)"] };
    const BROKEN: Schema =
        Schema { service: "test", migrations: &[TABLE, "INSERT INTO things (id) VALUES (2); nonsense"] };
    on_each_database(&SCHEMA, async |db| {
        assert!(db.prepare(&BROKEN).await.is_err());
        tokio::try_join!(db.prepare(&NEXT), db.prepare(&NEXT), db.prepare(&NEXT)).unwrap();
        assert_eq!(db.fetch("SELECT id FROM things", vec![]).await.unwrap().len(), 1);
        let refusal = db.prepare(&SCHEMA).await.unwrap_err().to_string();
        assert!(refusal.contains("at version 2, and this Reach knows only 1"), "{refusal}");
    })
    .await;
}

#[tokio::test]
async fn values_go_by_their_numbers_and_a_dropped_transaction_leaves_nothing() {
    on_each_database(&SCHEMA, async |db| {
        let insert = "INSERT INTO things (name, id) VALUES ($2, $1)";
        db.begin().await.unwrap().execute(insert, values![1, "dropped"]).await.unwrap();
        db.execute(insert, values![2, "$1"]).await.unwrap();
        let rows = db.fetch("SELECT id, name FROM things", vec![]).await.unwrap();
        let found: Vec<(i64, &str)> = rows.iter().map(|row| (row.get(0).unwrap(), row.get(1).unwrap())).collect();
        assert_eq!(found, [(2, "$1")]);
    })
    .await;
}

#[tokio::test]
async fn a_connection_to_a_demoted_writer_is_not_used_again() {
    on_each_database(&SCHEMA, async |db| {
        // SQLite has no failover.
        if !db.is_shared() {
            return;
        }
        let insert = "INSERT INTO things (id) VALUES ($1)";
        let mut demoted = db.reader().await.unwrap();
        demoted.script("SET default_transaction_read_only = on").await.unwrap();
        assert!(demoted.execute(insert, values![0]).await.unwrap_err().is_transient());
        drop(demoted);
        for id in 0..50 {
            db.execute(insert, values![id]).await.unwrap();
        }
    })
    .await;
}
