-- A saved graph is a row of `agents` too, for the routers' sake. Its `removed` is 1, so that users never see it there.
CREATE INDEX agents_with_cards ON agents (team, agent_id) WHERE removed = 0;

-- When a member with no process last used the hub, to within a few seconds.
ALTER TABLE members ADD COLUMN used_at BIGINT;
