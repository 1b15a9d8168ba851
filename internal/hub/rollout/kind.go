package rollout

// Kind says why a rollout runs.
type Kind string

// The kinds of rollout.
const (
	// KindDeploy is asked for by `deploy`.
	KindDeploy Kind = "deploy"
	// KindFollow brings what a poll, a webhook, `apply` or `source sync` finds new.
	KindFollow Kind = "follow"
	// KindPromote brings a version that has succeeded in another source.
	KindPromote Kind = "promote"
	// KindInputs brings a change of the workspace's [Inputs].
	KindInputs Kind = "inputs"
	// KindRetry tries an earlier rollout again, and lifts the pins of its undos.
	KindRetry Kind = "retry"
	// KindCatchUp brings clusters that are behind to what their waves are cleared for.
	KindCatchUp Kind = "catch-up"
	// KindUndo pins what an earlier rollout changed.
	KindUndo Kind = "undo"
	// KindRollback anchors releases at a version that their waves have passed.
	KindRollback Kind = "rollback"
	// KindPin anchors releases as they are.
	KindPin Kind = "pin"
	// KindRemove removes the source.
	KindRemove Kind = "remove"
)

// Anchors reports whether a rollout of the kind leaves an Anchor.
func (k Kind) Anchors() bool { return k == KindRollback || k == KindPin }

// Traits are all in which the kinds of rollout differ.
type Traits struct {
	// Gated means that it brings a new version through the source's waves and their gates.
	// A source has one such rollout at work at a time. The others run beside it, and open no gate.
	Gated bool
	// Fetches means that its revision comes from the source's remote, or its upstream.
	Fetches bool
	// OnlyChanged leaves out the clusters whose assignments stay as they are.
	OnlyChanged bool
	// Urgent means that it takes something back. It goes last wave first, heeds no
	// window or pause of the source, and is recorded even for clusters that cannot be reached.
	Urgent bool
	// Background means that the hub plans it by itself, for clusters of any wave. It passes over
	// those whose window is closed, gives way to every other rollout, and notifies only if it needs a person.
	Background bool
	// Trusts means that a cluster which reports its set as ready is not asked again.
	Trusts bool
	// Reach is what it must achieve to succeed, beyond passing its gates.
	Reach Reach
}

// Reach says when a rollout that made no cluster ready has failed.
type Reach int

const (
	// ReachNone means never: its clusters get their turn when they are back.
	ReachNone Reach = iota
	// ReachOnline means if a cluster was offline.
	ReachOnline
	// ReachAny means also if a cluster was paused or outside its schedule.
	ReachAny
)

// traitsOf is the one table of the kinds.
func traitsOf(kind Kind, narrowed bool) Traits {
	switch kind {
	case KindDeploy, KindPromote:
		return Traits{Gated: true, Fetches: true, Reach: ReachOnline}
	case KindFollow:
		return Traits{Gated: true, Fetches: true, Trusts: true, Reach: ReachOnline}
	case KindInputs:
		return Traits{Gated: true, OnlyChanged: true, Trusts: true}
	case KindRetry:
		return Traits{Gated: !narrowed, Reach: ReachAny}
	case KindCatchUp:
		return Traits{Background: true}
	case KindUndo, KindRollback:
		return Traits{Urgent: true, Reach: ReachAny}
	case KindPin, KindRemove:
		return Traits{Urgent: true}
	default:
		return Traits{}
	}
}
