-- These are set once a call has ended, and while it is unloaded. A router lists the calls in its memory by itself, so most
-- calls enter the indexes only once.
--
-- Each hash is of the call's team, its state, and the field that it is named for. Every call pays for these indexes, and
-- numbers are much cheaper to index than several texts. `store/list_columns.rs` has their recipes.
ALTER TABLE calls ADD COLUMN created_at BIGINT;
ALTER TABLE calls ADD COLUMN state_hash BIGINT;
ALTER TABLE calls ADD COLUMN skill_hash BIGINT;
ALTER TABLE calls ADD COLUMN agent_hash BIGINT;
ALTER TABLE calls ADD COLUMN maker_hash BIGINT;
CREATE INDEX calls_by_state ON calls (state_hash, created_at) WHERE state_hash IS NOT NULL;
CREATE INDEX calls_by_skill ON calls (skill_hash, created_at) WHERE skill_hash IS NOT NULL;
CREATE INDEX calls_by_agent ON calls (agent_hash, created_at, skill_hash) WHERE agent_hash IS NOT NULL;
CREATE INDEX calls_by_maker ON calls (maker_hash, created_at, skill_hash, agent_hash) WHERE maker_hash IS NOT NULL;

-- A row for each label of a call, as of when that was last listed.
CREATE TABLE call_labels (
    team TEXT NOT NULL,
    call_key BYTEA NOT NULL,
    -- As `NAME=VALUE`.
    label BYTEA NOT NULL,
    label_hash BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    skill_hash BIGINT NOT NULL,
    agent_hash BIGINT NOT NULL,
    maker_hash BIGINT NOT NULL,
    PRIMARY KEY (team, call_key, label)
);
CREATE INDEX call_labels_by_label ON call_labels (label_hash, created_at, skill_hash, agent_hash, maker_hash);

-- The calls from before those columns. A router fills them in from each call's record.
CREATE TABLE unlisted_calls (
    team TEXT NOT NULL,
    call_key BYTEA NOT NULL,
    PRIMARY KEY (team, call_key)
);
INSERT INTO unlisted_calls SELECT team, call_key FROM calls;
