-- +goose Up
-- Held says that the cluster holds an upgrade for approval, so that the sweep need not open the report.
ALTER TABLE reports ADD COLUMN held BOOLEAN NOT NULL DEFAULT FALSE;
