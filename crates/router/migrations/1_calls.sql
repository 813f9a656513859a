CREATE TABLE calls (
    team TEXT NOT NULL,
    call_key BYTEA NOT NULL,
    -- A write succeeds only if it follows the version that is there, so a key has one history.
    version BIGINT NOT NULL,
    agent_id TEXT NOT NULL,
    router_id TEXT NOT NULL,
    -- Null while the call is open.
    expires_at BIGINT,
    trace_id TEXT NOT NULL,
    -- A `Record` of the router's rules.
    record BYTEA NOT NULL,
    -- The payload while the call is open, and then its result.
    body BYTEA NOT NULL,
    PRIMARY KEY (team, call_key)
);
CREATE INDEX calls_open ON calls (team, agent_id) WHERE expires_at IS NULL;
CREATE INDEX calls_by_expiry ON calls (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX calls_by_trace ON calls (trace_id);
