package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/incident"
	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
)

// ErrJournalChanged means that another worker has written a journal since it was read.
var ErrJournalChanged = errors.New("the journal has changed since it was read")

// Journal is what one of a workspace's receivers has been told of incidents.
type Journal struct {
	Workspace string
	Receiver  digest.Digest
	// Version rises with each write and each message. It is zero for a journal that is not stored yet.
	Version int64
	Entries incident.Journal
}

// Message is an event that waits for its receiver to take it.
type Message struct {
	Workspace  string        `json:"-"`
	ReceiverID digest.Digest `json:"-"`
	Number     int64         `json:"-"`
	// SendAt is when it is next tried, and Failures counts the attempts so far.
	SendAt   time.Time `json:"-"`
	Failures int       `json:"-"`

	Receiver notify.Receiver `json:"receiver"`
	// Sources are those that name the receiver.
	Sources []string     `json:"sources"`
	Event   notify.Event `json:"event"`
	// Problem says why the last attempt failed.
	Problem string `json:"problem,omitempty"`
}

var (
	journals = table[Journal]{
		name: "journals", key: "workspace, receiver", rest: "version, body",
		fields: func(q *Queries, j *Journal) []any {
			return []any{&j.Workspace, &j.Receiver, &j.Version, q.document(&j.Entries, cellOf("journals.body", &j.Workspace, &j.Receiver))}
		},
	}
	outbox = table[Message]{
		name: "outbox", key: "workspace, receiver, number", rest: "send_at, failures, body",
		fields: func(q *Queries, m *Message) []any {
			return []any{
				&m.Workspace, &m.ReceiverID, &m.Number, millis{&m.SendAt}, &m.Failures,
				q.document(m, cellOf("outbox.body", &m.Workspace, &m.ReceiverID, &m.Number)),
			}
		},
	}
)

const ofReceiver = `WHERE workspace = $1 AND receiver = $2 `

// Journals returns a workspace's journals.
func (q *Queries) Journals(ctx context.Context, workspace string) ([]Journal, error) {
	return journals.list(ctx, q, `WHERE workspace = $1`, workspace)
}

// PutJournal stores a journal, and puts its new messages in the outbox. It fails
// with [ErrJournalChanged] unless j has the stored version, so that only one worker makes each message.
func (tx *Tx) PutJournal(ctx context.Context, j Journal, messages []Message) error {
	stored, err := first(collect(ctx, &tx.Queries, column[int64], `SELECT coalesce(max(version), 0) FROM journals `+ofReceiver, j.Workspace, j.Receiver))
	if err != nil {
		return err
	}
	if stored != j.Version {
		return ErrJournalChanged
	}
	j.Version += 1 + int64(len(messages))
	if err := journals.put(ctx, tx, j); err != nil {
		return err
	}
	for i, m := range messages {
		m.Workspace, m.ReceiverID, m.Number = j.Workspace, j.Receiver, stored+1+int64(i)
		if err := outbox.put(ctx, tx, m); err != nil {
			return err
		}
	}
	return nil
}

// DeleteJournal deletes a journal with its messages, unless it has changed since it was read.
func (tx *Tx) DeleteJournal(ctx context.Context, j Journal) error {
	return tx.exec(ctx, `DELETE FROM journals `+ofReceiver+`AND version = $3`, j.Workspace, j.Receiver, j.Version)
}

// MessagesDue returns the oldest message of each receiver, where that is due. So each gets its messages in order.
func (q *Queries) MessagesDue(ctx context.Context, now time.Time, limit int) ([]Message, error) {
	return outbox.list(ctx, q, `WHERE send_at <= $1 AND NOT EXISTS (SELECT 1 FROM outbox o
		WHERE o.workspace = outbox.workspace AND o.receiver = outbox.receiver AND o.number < outbox.number)
		ORDER BY send_at LIMIT $2`, now.UnixMilli(), limit)
}

// MessagesBehind counts those that wait for a message to be sent.
func (q *Queries) MessagesBehind(ctx context.Context, m Message) (int, error) {
	return first(collect(ctx, q, column[int], `SELECT COUNT(*) FROM outbox `+ofReceiver+`AND number > $3`, m.Workspace, m.ReceiverID, m.Number))
}

// Unsent says, for each receiver of a source that does not take its messages, why.
func (q *Queries) Unsent(ctx context.Context, src rollout.SourceID) ([]string, error) {
	failed, err := outbox.list(ctx, q, `WHERE workspace = $1 AND failures > 0`, src.Workspace)
	var problems []string
	for _, m := range failed {
		if slices.Contains(m.Sources, src.Name) {
			problems = append(problems, m.Problem)
		}
	}
	slices.Sort(problems)
	return problems, err
}

// ReplaceMessage replaces a message, unless it has left the outbox.
func (tx *Tx) ReplaceMessage(ctx context.Context, m Message) error {
	return tx.exec(ctx, `UPDATE outbox SET send_at = $4, failures = $5, body = $6 `+ofReceiver+`AND number = $3`, outbox.fields(&tx.Queries, &m)...)
}

// DeleteMessage takes a message out of the outbox.
func (tx *Tx) DeleteMessage(ctx context.Context, m Message) error {
	return tx.exec(ctx, `DELETE FROM outbox `+ofReceiver+`AND number = $3`, m.Workspace, m.ReceiverID, m.Number)
}
