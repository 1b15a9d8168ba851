-- +goose Up
CREATE TABLE providers (
    name TEXT  NOT NULL PRIMARY KEY,
    body BYTEA NOT NULL
);

CREATE TABLE sessions (
    hash       TEXT   NOT NULL PRIMARY KEY,
    provider   TEXT   NOT NULL REFERENCES providers (name) ON DELETE CASCADE,
    expires_at BIGINT NOT NULL,
    body       BYTEA  NOT NULL
);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);

-- The sign-ins of the CLI that wait for a browser.
CREATE TABLE logins (
    hash       TEXT   NOT NULL PRIMARY KEY,
    code_hash  TEXT   NOT NULL UNIQUE,
    expires_at BIGINT NOT NULL,
    body       BYTEA  NOT NULL
);
CREATE INDEX logins_by_expiry ON logins (expires_at);

-- The identity tokens that jobs have traded, until they expire.
CREATE TABLE spent_id_tokens (
    hash       TEXT   NOT NULL PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
CREATE INDEX spent_id_tokens_by_expiry ON spent_id_tokens (expires_at);
