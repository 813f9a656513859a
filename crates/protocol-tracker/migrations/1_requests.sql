-- One row. Every write locks it first, so numbers commit in order and a resuming reader skips none.
CREATE TABLE tracker_feed (
    id BIGINT PRIMARY KEY,
    head BIGINT NOT NULL
);
INSERT INTO tracker_feed VALUES (1, 0);

CREATE TABLE requests (
    team TEXT NOT NULL,
    req_id TEXT NOT NULL,
    -- The feed's numbers of its creation, and of its latest change.
    seq BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    type TEXT NOT NULL,
    asker TEXT NOT NULL,
    addressee TEXT NOT NULL,
    status BIGINT NOT NULL,
    trace_id TEXT NOT NULL,
    -- Set while it is pending and bound to a process.
    bound_epoch BIGINT,
    -- When it expires; or, once it has ended, when it is deleted.
    due_at BIGINT,
    request_key BYTEA,
    fingerprint BYTEA NOT NULL,
    -- A `reach.v1.Request`.
    record BYTEA NOT NULL,
    PRIMARY KEY (team, req_id)
);
CREATE UNIQUE INDEX requests_by_key ON requests (team, request_key) WHERE request_key IS NOT NULL;
CREATE INDEX requests_by_seq ON requests (team, seq);
CREATE INDEX requests_by_revision ON requests (team, revision);
CREATE INDEX requests_by_addressee ON requests (team, addressee, status, seq);
CREATE INDEX requests_by_asker ON requests (team, asker, seq);
CREATE INDEX requests_by_trace ON requests (team, trace_id, seq);
CREATE INDEX requests_bound ON requests (team, addressee) WHERE bound_epoch IS NOT NULL;
CREATE INDEX requests_by_due_time ON requests (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE messages (
    team TEXT NOT NULL,
    member TEXT NOT NULL,
    id BIGINT NOT NULL,
    req_id TEXT,
    -- A `reach.v1.InboxMessage`.
    record BYTEA NOT NULL,
    PRIMARY KEY (team, member, id)
);

-- How many messages each member has, so that the limit costs no count.
CREATE TABLE inboxes (
    team TEXT NOT NULL,
    member TEXT NOT NULL,
    unread BIGINT NOT NULL,
    PRIMARY KEY (team, member)
);

-- The keys of messages, which outlast their acknowledgement.
CREATE TABLE message_keys (
    team TEXT NOT NULL,
    message_key BYTEA NOT NULL,
    expires_at BIGINT NOT NULL,
    fingerprint BYTEA NOT NULL,
    -- A `reach.v1.SendMessageResponse`.
    response BYTEA NOT NULL,
    PRIMARY KEY (team, message_key)
);
CREATE INDEX message_keys_by_expiry ON message_keys (expires_at);
