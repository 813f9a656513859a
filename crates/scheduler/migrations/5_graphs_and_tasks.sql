-- A removed graph keeps its row, so that its versions and revisions go on counting if it is saved again.
CREATE TABLE saved_graphs (
    team TEXT NOT NULL,
    name TEXT NOT NULL,
    -- A write succeeds only if it follows the revision that is there.
    revision BIGINT NOT NULL,
    is_removed BIGINT NOT NULL,
    -- When a scheduler has to start a run of it, or tell the registry of a change.
    due_at BIGINT,
    -- A `GraphRecord` of `reach.storage.v1`, as are the other messages here.
    record BYTEA NOT NULL,
    PRIMARY KEY (team, name)
);
CREATE INDEX saved_graphs_by_due_time ON saved_graphs (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE graph_versions (
    team TEXT NOT NULL,
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    -- A `GraphVersion`, a `Graph`, and the text that it was read from.
    saving BYTEA NOT NULL,
    graph BYTEA NOT NULL,
    document BYTEA NOT NULL,
    PRIMARY KEY (team, name, version)
);

-- For a child run: its `ParentCall`, with that one's serial and run.
ALTER TABLE runs ADD COLUMN parent BYTEA;
ALTER TABLE runs ADD COLUMN parent_serial BIGINT;
ALTER TABLE runs ADD COLUMN parent_run_id TEXT;
-- A board's name: in the first until it has ended, and in the second until it is closed.
ALTER TABLE runs ADD COLUMN board TEXT;
ALTER TABLE runs ADD COLUMN open_board TEXT;
CREATE INDEX runs_by_board ON runs (team, board) WHERE board IS NOT NULL;
CREATE UNIQUE INDEX runs_by_open_board ON runs (team, open_board) WHERE open_board IS NOT NULL;

-- What runs have yet to tell the router. A row commits with the event that it tells of.
CREATE TABLE run_notices (
    notice_id TEXT PRIMARY KEY,
    team TEXT NOT NULL,
    due_at BIGINT NOT NULL,
    -- A `RunNotice`.
    notice BYTEA NOT NULL
);
CREATE INDEX run_notices_by_due_time ON run_notices (due_at);

-- Any scheduler puts a command here. The run's owner commits the answer together with what the command has changed.
CREATE TABLE run_commands (
    -- Made from the caller and its idempotency key, or at random.
    command_id BYTEA PRIMARY KEY,
    fingerprint BYTEA NOT NULL,
    run_id TEXT NOT NULL,
    -- A `RunCommand` until it is answered, and then a `CommandAnswer`.
    command BYTEA,
    answer BYTEA,
    -- 1 if the command changed the run. A resend then gets the same answer, and any other is tried again.
    is_final BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX run_commands_unanswered ON run_commands (run_id, expires_at) WHERE answer IS NULL;
CREATE INDEX run_commands_by_expiry ON run_commands (expires_at);

-- The tasks that somebody holds, so that those of a member who has left can be found.
CREATE TABLE task_claims (
    run_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
    team TEXT NOT NULL,
    holder TEXT NOT NULL,
    epoch BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    claimed_at BIGINT NOT NULL,
    PRIMARY KEY (run_id, task_id)
);
CREATE INDEX task_claims_by_holder ON task_claims (team, holder, epoch);
