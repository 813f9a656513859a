-- Who holds and who waits under each `concurrency` and `rate`. A row commits with its call's.
CREATE TABLE turns (
    queue BYTEA NOT NULL,
    -- Those who hold come first, and then those who wait, in order.
    place BYTEA NOT NULL,
    team TEXT NOT NULL,
    call_key BYTEA NOT NULL,
    -- In a rate: when this start, or this holding back, no longer counts.
    free_at BIGINT,
    -- Set if the call has ended while its handler may be working: a `LingeringTurn` of `reach.storage.v1`.
    lingering BYTEA,
    PRIMARY KEY (queue, place)
);
CREATE INDEX turns_by_free_time ON turns (free_at) WHERE free_at IS NOT NULL;
CREATE INDEX turns_lingering ON turns (team) WHERE lingering IS NOT NULL;

-- A nested call that waits for a turn has a row for each turn that its ancestors hold.
CREATE TABLE turn_waits (
    waiter BYTEA NOT NULL,
    holder BYTEA NOT NULL,
    -- The waiter's queue, and that one's limit.
    queue BYTEA NOT NULL,
    queue_limit BIGINT NOT NULL,
    PRIMARY KEY (waiter, holder)
);
CREATE INDEX turn_waits_by_holder ON turn_waits (holder);
