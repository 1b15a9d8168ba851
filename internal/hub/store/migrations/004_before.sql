-- +goose Up
-- Where a cluster stays if the version that a rollout gave it never arrives.
ALTER TABLE records ADD COLUMN before_revision BIGINT NOT NULL DEFAULT 0;
ALTER TABLE records ADD COLUMN before_inputs   BIGINT NOT NULL DEFAULT 0;
ALTER TABLE records ADD COLUMN before_wave     BIGINT NOT NULL DEFAULT 0;
