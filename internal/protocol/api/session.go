package api

import (
	"time"

	"github.com/slipway-cd/slipway/internal/spec/access"
)

const (
	// SessionCookie holds a browser's secret, which the API also takes as a Bearer token.
	SessionCookie = "__Host-slipway"
	// SessionPrefix begins the secret of every session, and of no token.
	SessionPrefix = "slipway-session-"
	// PathSignOn starts a browser's sign-on. Its query next is the path to come back to.
	PathSignOn = "/auth/login"
)

// Caller is who a request comes from: a token, a person or a job.
type Caller struct {
	Kind access.Kind `json:"kind"`
	// Name is what the audit log and rollouts show.
	Name   string        `json:"name"`
	Groups []string      `json:"groups,omitempty"`
	Grants access.Grants `json:"grants"`
	// Expires is zero for never.
	Expires time.Time `json:"expires,omitzero"`
	// Warning says why it may lack a role that it should have.
	Warning string `json:"warning,omitempty"`
}

// SignOn says how people can sign in.
type SignOn struct {
	// Provider is empty if they cannot.
	Provider string `json:"provider,omitempty"`
}

// SignedOut answers a request to end the caller's own session.
type SignedOut struct {
	// Ended is false for a token, which goes on working.
	Ended bool `json:"ended"`
}

// Login is a sign-in that waits for a person to confirm its code in a browser.
type Login struct {
	// Code is for the person to type at URL.
	Code string `json:"code"`
	URL  string `json:"url"`
	// Secret is for FinishLogin. Nobody else is to see it.
	Secret  string    `json:"secret"`
	Expires time.Time `json:"expires"`
}

// LoginSecret asks whether a Login has been confirmed.
type LoginSecret struct {
	Secret string `json:"secret"`
}

// JobLogin trades the identity token of a CI job for a session. Each token is taken once.
type JobLogin struct {
	IDToken string `json:"idToken"`
}

// IssuedSession is a session's secret, which the hub shows this once.
type IssuedSession struct {
	// Waiting means that the code has yet to be confirmed. The other fields are then empty.
	Waiting bool   `json:"waiting,omitempty"`
	Secret  string `json:"secret,omitempty"`
	// CA is the hub's, in PEM.
	CA     string `json:"ca,omitempty"`
	Caller Caller `json:"caller,omitzero"`
}

// Session is what may be shown of the sign-in of a person or a job.
type Session struct {
	Caller
	// Subject is the sub claim, by which the provider knows its holder.
	Subject string    `json:"subject"`
	Started time.Time `json:"started"`
	// Address is where it was started from, as the hub saw it.
	Address string `json:"address,omitempty"`
}

// RevokeSessions ends every session of a person or a job.
type RevokeSessions struct {
	Name string `json:"name"`
}

// RevokedSessions says what a revocation has ended, and what it has not.
type RevokedSessions struct {
	Name     string `json:"name"`
	Sessions int    `json:"sessions"`
	// Tokens are those that the person or job has issued. They go on working.
	Tokens []string `json:"tokens,omitempty"`
}

// Provider is an identity provider, without its client's secret.
type Provider struct {
	access.Provider
	// RedirectURL is what a provider for people must have registered. Audience is what jobs must ask for.
	RedirectURL string `json:"redirectURL,omitempty"`
	Audience    string `json:"audience,omitempty"`
}
