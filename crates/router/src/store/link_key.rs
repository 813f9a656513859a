//! The key that signs the links to calls' events. It is in the database, so links work on every router, with or without
//! tokens.

use reach_sql::{SqlError, values};

use super::Ledger;

impl Ledger {
    /// It is made at its first use.
    pub async fn link_key(&self) -> Result<[u8; 32], SqlError> {
        let sql = "SELECT signing_key FROM link_keys WHERE id = 1";
        loop {
            if let Some(row) = self.db.fetch(sql, vec![]).await?.first() {
                return Ok(blake3::derive_key("reach watch links", row.get(0)?));
            }
            let random: [u8; 32] = rand::random();
            self.db
                .execute("INSERT INTO link_keys VALUES (1, $1) ON CONFLICT DO NOTHING", values![&random[..]])
                .await?;
        }
    }
}
