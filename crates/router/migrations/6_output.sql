-- The counts and sums of a call's output, under its journal's id, or the sums of a run. They are deleted as journals are.
CREATE TABLE tallies (
    tally_id BYTEA PRIMARY KEY,
    -- A `Tally` of `reach.storage.v1`.
    tally BYTEA NOT NULL
);

-- The chunks and resets of a call and of its nested calls.
CREATE TABLE stream_events (
    tally_id BYTEA NOT NULL,
    -- From 1, with no gaps.
    event_id BIGINT NOT NULL,
    -- A `StreamEvent`.
    event BYTEA NOT NULL,
    PRIMARY KEY (tally_id, event_id)
);

-- What handlers have reported, by time. These rows outlast their calls.
CREATE TABLE usage_records (
    team TEXT NOT NULL,
    reported_at BIGINT NOT NULL,
    -- A random number, which tells the rows of one moment apart.
    serial BIGINT NOT NULL,
    -- A `UsageRecord`.
    record BYTEA NOT NULL,
    PRIMARY KEY (team, reported_at, serial)
);
CREATE INDEX usage_records_by_time ON usage_records (reported_at);

-- One row, with the key that signs the links to calls' events.
CREATE TABLE link_keys (
    id BIGINT PRIMARY KEY,
    signing_key BYTEA NOT NULL
);
