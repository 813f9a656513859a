-- A revoked token, or all the tokens of a name up to a time.
CREATE TABLE revocations (
    team TEXT NOT NULL,
    -- A token's fingerprint. It is empty in a row for a name.
    token_id TEXT NOT NULL,
    name TEXT NOT NULL,
    revoked_at BIGINT NOT NULL,
    -- When the token would be refused anyway. It is null for a name.
    expires_at BIGINT,
    -- The key of the request that last wrote the row.
    request_key BYTEA NOT NULL,
    PRIMARY KEY (team, token_id, name)
);

-- One row, which grows with each revocation. Its lock has them take turns.
CREATE TABLE revocations_version (version BIGINT NOT NULL);
INSERT INTO revocations_version VALUES (1);
