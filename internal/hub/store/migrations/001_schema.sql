-- This SQL is the same for SQLite and PostgreSQL. Times are Unix milliseconds,
-- with 0 for never. Every BYTEA column is sealed with the hub's key, and bound to
-- its table, its name and its row's primary key, so SQL alone cannot move one.

-- +goose Up
CREATE TABLE blobs (
    workspace TEXT   NOT NULL,
    digest    TEXT   NOT NULL,
    stored_at BIGINT NOT NULL,
    data      BYTEA  NOT NULL,
    PRIMARY KEY (workspace, digest)
);

CREATE TABLE objects (
    workspace TEXT  NOT NULL,
    kind      TEXT  NOT NULL,
    name      TEXT  NOT NULL,
    body      BYTEA NOT NULL,
    PRIMARY KEY (workspace, kind, name)
);

CREATE TABLE tokens (
    hash TEXT  NOT NULL PRIMARY KEY,
    name TEXT  NOT NULL UNIQUE,
    body BYTEA NOT NULL
);

CREATE TABLE clusters (
    id              TEXT   NOT NULL PRIMARY KEY,
    workspace       TEXT   NOT NULL,
    name            TEXT   NOT NULL,
    join_hash       TEXT   NOT NULL,
    credential_hash TEXT   NOT NULL,
    last_seen       BIGINT NOT NULL,
    body            BYTEA  NOT NULL,
    UNIQUE (workspace, name)
);
CREATE INDEX clusters_by_join_hash ON clusters (join_hash);
CREATE INDEX clusters_by_credential_hash ON clusters (credential_hash);

CREATE TABLE sources (
    workspace TEXT   NOT NULL,
    name      TEXT   NOT NULL,
    poll_at   BIGINT NOT NULL,
    paused    BOOLEAN NOT NULL,
    body      BYTEA  NOT NULL,
    PRIMARY KEY (workspace, name)
);

CREATE TABLE records (
    cluster_id      TEXT    NOT NULL REFERENCES clusters (id) ON DELETE CASCADE,
    workspace       TEXT    NOT NULL,
    source          TEXT    NOT NULL,
    generation      BIGINT  NOT NULL,
    set_digest      TEXT    NOT NULL,
    origin_rollout  BIGINT  NOT NULL,
    origin_revision TEXT    NOT NULL,
    origin_commit   TEXT    NOT NULL,
    origin_fetched  BIGINT  NOT NULL,
    cluster_version BIGINT  NOT NULL,
    empty           BOOLEAN NOT NULL,
    retiring        BOOLEAN NOT NULL,
    pinned          BOOLEAN NOT NULL,
    declined        BOOLEAN NOT NULL,
    attempts        BIGINT  NOT NULL,
    retry_at        BIGINT  NOT NULL,
    body            BYTEA   NOT NULL,
    PRIMARY KEY (cluster_id, source)
);
CREATE INDEX records_by_source ON records (workspace, source, cluster_id);

CREATE TABLE reports (
    cluster_id  TEXT    NOT NULL REFERENCES clusters (id) ON DELETE CASCADE,
    workspace   TEXT    NOT NULL,
    source      TEXT    NOT NULL,
    generation  BIGINT  NOT NULL,
    set_digest  TEXT    NOT NULL,
    ready       BOOLEAN NOT NULL,
    troubled_at BIGINT  NOT NULL,
    body        BYTEA   NOT NULL,
    trouble     BYTEA   NOT NULL,
    PRIMARY KEY (cluster_id, source)
);
CREATE INDEX reports_by_source ON reports (workspace, source);

CREATE TABLE grants (
    cluster_id TEXT NOT NULL REFERENCES clusters (id) ON DELETE CASCADE,
    digest     TEXT NOT NULL,
    holder     TEXT NOT NULL,
    PRIMARY KEY (cluster_id, digest, holder)
);

CREATE TABLE approved_removals (
    cluster_id TEXT NOT NULL REFERENCES clusters (id) ON DELETE CASCADE,
    source     TEXT NOT NULL,
    namespace  TEXT NOT NULL,
    name       TEXT NOT NULL,
    PRIMARY KEY (cluster_id, source, namespace, name)
);

CREATE TABLE diffs (
    cluster_id TEXT   NOT NULL REFERENCES clusters (id) ON DELETE CASCADE,
    id         TEXT   NOT NULL,
    asked_at   BIGINT NOT NULL,
    body       BYTEA  NOT NULL,
    PRIMARY KEY (cluster_id, id)
);

CREATE TABLE rollouts (
    workspace  TEXT   NOT NULL,
    source     TEXT   NOT NULL,
    number     BIGINT NOT NULL,
    kind       TEXT   NOT NULL,
    started_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL,
    -- A pruned rollout is hidden at once, and deleted a few members at a time.
    pruned     BOOLEAN NOT NULL DEFAULT FALSE,
    body       BYTEA  NOT NULL,
    PRIMARY KEY (workspace, source, number)
);
CREATE INDEX rollouts_by_start ON rollouts (workspace, started_at);
CREATE INDEX rollouts_under_way ON rollouts (workspace, source, number) WHERE ended_at = 0;

-- A member outlives its cluster: it is part of a rollout's record.
CREATE TABLE members (
    workspace      TEXT   NOT NULL,
    source         TEXT   NOT NULL,
    number         BIGINT NOT NULL,
    place          BIGINT NOT NULL,
    cluster_id     TEXT   NOT NULL,
    cluster_name   TEXT   NOT NULL,
    wave           BIGINT NOT NULL,
    outcome        TEXT   NOT NULL,
    origin_rollout BIGINT NOT NULL,
    body           BYTEA  NOT NULL,
    PRIMARY KEY (workspace, source, number, place),
    FOREIGN KEY (workspace, source, number) REFERENCES rollouts (workspace, source, number) ON DELETE CASCADE
);
CREATE INDEX members_by_outcome ON members (workspace, source, number, wave, outcome);
CREATE INDEX members_by_origin ON members (workspace, source, origin_rollout);

-- The secrets that a token had before it was rotated.
CREATE TABLE old_secrets (
    hash       TEXT   NOT NULL PRIMARY KEY,
    token      TEXT   NOT NULL REFERENCES tokens (name) ON DELETE CASCADE,
    expires_at BIGINT NOT NULL
);

-- IDs sort by time.
CREATE TABLE audit (
    id        TEXT  NOT NULL PRIMARY KEY,
    workspace TEXT  NOT NULL,
    body      BYTEA NOT NULL
);
CREATE INDEX audit_by_workspace ON audit (workspace, id);

-- Every rollout that has ever ended, counted by the first bucket that its duration fits.
CREATE TABLE rollout_totals (
    kind     TEXT   NOT NULL,
    state    TEXT   NOT NULL,
    bucket   BIGINT NOT NULL,
    rollouts BIGINT NOT NULL,
    millis   BIGINT NOT NULL,
    PRIMARY KEY (kind, state, bucket)
);

-- The IDs of the keys that sealed columns may be under. One is in use; any
-- other is deleted once its last value has been sealed again.
CREATE TABLE hub_keys (
    id     TEXT    NOT NULL PRIMARY KEY,
    in_use BOOLEAN NOT NULL
);

-- The keys that each running worker holds, so that none is rotated to before all have it.
CREATE TABLE key_holders (
    worker     TEXT   NOT NULL PRIMARY KEY,
    key_ids    TEXT   NOT NULL,
    expires_at BIGINT NOT NULL
);
