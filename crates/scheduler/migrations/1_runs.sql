CREATE TABLE runs (
    -- It starts with the time, so it also orders runs.
    run_id TEXT PRIMARY KEY,
    team TEXT NOT NULL,
    run_key BYTEA,
    fingerprint BYTEA NOT NULL,
    trace_id TEXT NOT NULL,
    parent_span_id TEXT NOT NULL,
    state BIGINT NOT NULL,
    -- The scheduler that works on it; null once it has ended.
    owner TEXT,
    cancelled_by TEXT,
    expires_at BIGINT,
    -- A `reach.v1.Run` with no nodes.
    summary BYTEA NOT NULL
);
CREATE UNIQUE INDEX runs_by_key ON runs (team, run_key) WHERE run_key IS NOT NULL;
CREATE INDEX runs_by_team ON runs (team, run_id);
CREATE INDEX runs_by_trace ON runs (trace_id);
CREATE INDEX runs_by_owner ON runs (owner) WHERE owner IS NOT NULL;
CREATE INDEX runs_by_expiry ON runs (expires_at) WHERE expires_at IS NOT NULL;

-- The events of one commit. Two writers of one run collide on the key.
CREATE TABLE run_events (
    run_id TEXT NOT NULL,
    first_seq BIGINT NOT NULL,
    -- Length-delimited `reach.v1.RunEvent`s.
    events BYTEA NOT NULL,
    PRIMARY KEY (run_id, first_seq)
);

-- Outputs as JSON. `item` is -1 for a node as a whole. Node -1 holds the graph, a `reach.v1.CreateRunRequest`.
CREATE TABLE run_values (
    run_id TEXT NOT NULL,
    item BIGINT NOT NULL,
    node BIGINT NOT NULL,
    value BYTEA NOT NULL,
    PRIMARY KEY (run_id, item, node)
);

CREATE TABLE scheduler_leases (
    owner TEXT PRIMARY KEY,
    renewed_at BIGINT NOT NULL
);
