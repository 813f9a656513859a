-- The entries of calls' journals, and the messages that were sent to those calls.
CREATE TABLE journal_entries (
    journal_id BYTEA NOT NULL,
    -- From 0, with no gaps.
    number BIGINT NOT NULL,
    -- Grows with each change of the journal, so a write that arrives late changes nothing.
    revision BIGINT NOT NULL,
    -- An `EntryRecord` and an `EntryOutcome` of `reach.storage.v1`.
    record BYTEA NOT NULL,
    outcome BYTEA,
    PRIMARY KEY (journal_id, number)
);

-- The journals of nodes that did not succeed. They stay until their run is deleted, for its retries.
CREATE TABLE run_journals (
    run_id TEXT NOT NULL,
    -- The key of the node's call, without the mark of a retry.
    lineage BYTEA NOT NULL,
    journal_id BYTEA NOT NULL,
    -- A `JournalSummary`.
    summary BYTEA NOT NULL,
    PRIMARY KEY (run_id, lineage)
);
CREATE INDEX run_journals_by_id ON run_journals (journal_id);

-- The journals whose entries are yet to be deleted.
CREATE TABLE discarded_journals (
    journal_id BYTEA NOT NULL,
    -- 1 if its run has let it go, and 0 if its call has. The call's row is dropped while the run keeps the journal, so the
    -- run needs a row of its own: it may let go at that very moment.
    is_by_run BIGINT NOT NULL,
    PRIMARY KEY (journal_id, is_by_run)
);

-- The calls whose parents or nested calls are yet to be told that they have ended. A row commits with that ending.
CREATE TABLE call_endings (
    ended_at BIGINT NOT NULL,
    team TEXT NOT NULL,
    call_key BYTEA NOT NULL,
    PRIMARY KEY (ended_at, team, call_key)
);

-- Set while a stored call waits for a slot as a row alone: its backlog's name, and when the call was made.
ALTER TABLE calls ADD COLUMN backlog TEXT;
ALTER TABLE calls ADD COLUMN backlog_rank BIGINT;
CREATE INDEX calls_in_backlogs ON calls (team, backlog, backlog_rank) WHERE backlog IS NOT NULL;
