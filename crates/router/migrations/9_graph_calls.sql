-- The calls of saved graphs whose start or stop no scheduler has dealt with yet. A row commits with the call's own.
CREATE TABLE graph_calls (
    created_at BIGINT NOT NULL,
    -- The call's `submission_id`.
    serial BIGINT NOT NULL,
    is_stop BIGINT NOT NULL,
    team TEXT NOT NULL,
    call_key BYTEA NOT NULL,
    -- The id of the call's journal, which names its run.
    run_key BYTEA NOT NULL,
    PRIMARY KEY (created_at, serial, is_stop)
);
