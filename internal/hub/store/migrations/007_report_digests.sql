-- +goose Up
-- A check-in holds all of a cluster's sources, and writes only those whose digest has changed.
ALTER TABLE reports ADD COLUMN body_digest TEXT NOT NULL DEFAULT '';
