-- +goose Up
-- These hold a status.Likeness. A row that has none is like no other, until it is next written.
ALTER TABLE records ADD COLUMN assignments TEXT NOT NULL DEFAULT '';
ALTER TABLE records ADD COLUMN looks       TEXT NOT NULL DEFAULT '';
ALTER TABLE reports ADD COLUMN assignments TEXT NOT NULL DEFAULT '';
ALTER TABLE reports ADD COLUMN looks       TEXT NOT NULL DEFAULT '';
