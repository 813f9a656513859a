-- What a run can be found by: a row for its graph's name, and one for each of its labels.
CREATE TABLE run_terms (
    run_id TEXT NOT NULL,
    -- `=NAME` for a graph, and `NAME=VALUE` for a label. An empty one stands for all of an earlier run's, until a
    -- scheduler has read those from its summary.
    term BYTEA NOT NULL,
    team TEXT NOT NULL,
    PRIMARY KEY (run_id, term)
);
CREATE INDEX run_terms_by_term ON run_terms (term, team, run_id);
INSERT INTO run_terms SELECT run_id, SUBSTR(fingerprint, 1, 0), team FROM runs;
