-- One row. Every write of `agents` locks it first, so revisions commit in order and a resuming reader skips none.
CREATE TABLE registry_feed (
    id BIGINT PRIMARY KEY,
    head BIGINT NOT NULL,
    -- Rows up to this revision may have been deleted. A reader that is further behind needs a snapshot.
    floor BIGINT NOT NULL
);
INSERT INTO registry_feed VALUES (1, 0, 0);

-- The feed is this table, read by revision.
CREATE TABLE agents (
    team TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    -- Every change, for routers.
    revision BIGINT NOT NULL,
    -- The changes that watchers are told of.
    announced_revision BIGINT NOT NULL,
    -- The router of a live agent.
    router_id TEXT,
    -- When the agent's record next changes by the passing of time alone.
    due_at BIGINT,
    removed BIGINT NOT NULL,
    record BYTEA NOT NULL,
    PRIMARY KEY (team, agent_id)
);
CREATE INDEX agents_by_revision ON agents (revision);
CREATE INDEX agents_by_announcement ON agents (team, announced_revision);
CREATE INDEX agents_by_router ON agents (router_id) WHERE router_id IS NOT NULL;
CREATE INDEX agents_by_due_time ON agents (due_at) WHERE due_at IS NOT NULL;

-- One row for each router and gateway. It has been up without a gap from `since` to `renewed_at`.
CREATE TABLE registry_leases (
    holder_id TEXT PRIMARY KEY,
    gateway BIGINT NOT NULL,
    since BIGINT NOT NULL,
    renewed_at BIGINT NOT NULL,
    -- Where other routers reach a router.
    url TEXT NOT NULL
);

-- Who can be addressed, besides `lead` and the agents with cards.
CREATE TABLE members (
    team TEXT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (team, name)
);
