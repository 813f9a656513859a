-- These are set once a call has ended, and while it is unloaded. A router lists the calls in its memory by itself, so most
-- calls enter the indexes only once.
ALTER TABLE calls ADD COLUMN listed_state BIGINT;
ALTER TABLE calls ADD COLUMN created_at BIGINT;
ALTER TABLE calls ADD COLUMN skill TEXT;
ALTER TABLE calls ADD COLUMN made_by TEXT;
CREATE INDEX calls_by_state ON calls (team, listed_state, created_at) WHERE listed_state IS NOT NULL;
CREATE INDEX calls_by_skill ON calls (team, listed_state, skill, created_at) WHERE listed_state IS NOT NULL;
CREATE INDEX calls_by_agent ON calls (team, listed_state, agent_id, created_at, skill) WHERE listed_state IS NOT NULL;
CREATE INDEX calls_by_maker ON calls (team, listed_state, made_by, created_at, skill, agent_id)
    WHERE listed_state IS NOT NULL;

-- A row for each label of a call, as of when that was last listed.
CREATE TABLE call_labels (
    team TEXT NOT NULL,
    call_key BYTEA NOT NULL,
    -- As `NAME=VALUE`.
    label BYTEA NOT NULL,
    listed_state BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (team, call_key, label)
);
CREATE INDEX call_labels_by_label ON call_labels (team, label, listed_state, created_at);

-- The calls from before those columns. A router fills them in from each call's record.
CREATE TABLE unlisted_calls (
    team TEXT NOT NULL,
    call_key BYTEA NOT NULL,
    PRIMARY KEY (team, call_key)
);
INSERT INTO unlisted_calls SELECT team, call_key FROM calls;
