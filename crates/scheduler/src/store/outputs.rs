//! Reads the outputs of a run's nodes and items.

use std::{collections::HashMap, ops::Range, sync::Arc};

use reach_graph::Job;
use reach_proto::paging::PAGE_BYTES;
use reach_sql::{Row, SqlError, values};

use super::Store;

/// In `run_values`, the `item` of a node as a whole, and the `node` of the graph.
pub const NONE: i64 = -1;
/// The `item` of nodes that were added together. The `node` is the place of the first.
pub const ADDED_NODES: i64 = -2;
/// The `node` of the run's own result.
pub const RUN_OUTPUT: i64 = -2;

/// The outputs of a range of nodes.
pub struct OutputPage {
    pub nodes: Range<usize>,
    /// By the node's place.
    pub outputs: HashMap<usize, String>,
}

impl Store {
    /// The outputs that the run may still need: every node's, and the items' of fan-outs that have none.
    pub async fn outputs(&self, run_id: &str) -> Result<Vec<(Job, Arc<str>)>, SqlError> {
        let sql = "SELECT node, item, value FROM run_values own WHERE run_id = $1 AND node >= 0 AND item >= -1
            AND (item = -1 OR NOT EXISTS (SELECT 1 FROM run_values WHERE run_id = $1 AND item = -1 AND node = own.node))";
        let output = |row: &Row| {
            let job = Job { node: place_in(row)?, item: row.get::<i64>(1)?.try_into().ok() };
            Ok((job, row.text(2)?.into()))
        };
        self.db.fetch(sql, values![run_id]).await?.iter().map(output).collect()
    }

    /// The outputs of the nodes at these places.
    pub async fn outputs_of(
        &self,
        run_id: &str,
        nodes: impl IntoIterator<Item = usize>,
    ) -> Result<Vec<(usize, Arc<str>)>, SqlError> {
        let sql = "WITH wanted (run_id, node) AS ({rows}) SELECT own.node, value FROM wanted
            CROSS JOIN run_values own WHERE own.run_id = wanted.run_id AND item = -1 AND own.node = wanted.node";
        let wanted = nodes.into_iter().map(|node| values![run_id, node as i64]).collect();
        let rows = self.db.reader().await?.fetch_rows(sql, wanted).await?;
        rows.iter().map(|row| Ok((place_in(row)?, row.text(1)?.into()))).collect()
    }

    /// The outputs of some items of a node, by their places.
    pub async fn item_outputs(
        &self,
        run_id: &str,
        node: usize,
        items: Vec<i32>,
    ) -> Result<HashMap<usize, String>, SqlError> {
        let sql = "WITH wanted (run_id, item, node) AS ({rows}) SELECT own.item, value FROM wanted
            CROSS JOIN run_values own WHERE own.run_id = wanted.run_id AND own.item = wanted.item AND own.node = wanted.node";
        let wanted = items.into_iter().map(|item| values![run_id, item, node as i64]).collect();
        let rows = self.db.fetch_rows_by_index(sql, wanted).await?;
        rows.iter().map(|row| Ok((place_in(row)?, row.text(1)?))).collect()
    }

    /// The run's own result, if it has one.
    pub async fn run_output(&self, run_id: &str) -> Result<Option<String>, SqlError> {
        let sql = "SELECT value FROM run_values WHERE run_id = $1 AND item = $2 AND node = $3";
        self.db.fetch(sql, values![run_id, NONE, RUN_OUTPUT]).await?.first().map(|row| row.text(0)).transpose()
    }

    /// The range is cut where the outputs pass [`PAGE_BYTES`].
    pub async fn page_of_outputs(&self, run_id: &str, mut nodes: Range<usize>) -> Result<OutputPage, SqlError> {
        let sql = "SELECT node, CAST(length(value) AS BIGINT), CASE WHEN length(value) <= $4 THEN value END
            FROM run_values WHERE run_id = $1 AND item = -1 AND node >= $2 AND node < $3 ORDER BY node";
        // Small outputs come with the sizes, so most pages take one query. A second one gets all of the cut range.
        let mut max_bytes_each = (PAGE_BYTES / nodes.len().max(1)) as i64;
        loop {
            let mut outputs = HashMap::new();
            let mut bytes = 0;
            let mut has_all = true;
            for row in self.db.fetch(sql, values![run_id, nodes.start as i64, nodes.end as i64, max_bytes_each]).await?
            {
                if bytes > PAGE_BYTES as i64 {
                    nodes.end = place_in(&row)?;
                    break;
                }
                bytes += row.get::<i64>(1)?;
                if row.get::<Option<&[u8]>>(2)?.is_some() {
                    outputs.insert(place_in(&row)?, row.text(2)?);
                } else {
                    has_all = false;
                }
            }
            if has_all {
                return Ok(OutputPage { nodes, outputs });
            }
            max_bytes_each = i64::MAX;
        }
    }
}

/// Reads the first column.
fn place_in(row: &Row) -> Result<usize, SqlError> {
    Ok(row.get::<i64>(0)? as usize)
}
