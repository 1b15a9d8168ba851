package view

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// Losses lists what a held commit would lose.
func Losses(l screen.Look, held api.Held) string {
	return l.Hang("", "The losses of "+cmp.Or(when(held.Commit != "", "commit "+short(held.Commit)), "the upload")+":") + lines(l, "    ", held.Losses)
}

func lines(l screen.Look, indent string, texts []string) string {
	var b strings.Builder
	for _, text := range texts {
		b.WriteString(l.Hang(indent, text))
	}
	return b.String()
}

// managedTroubles names the commits that are held, and once each the objects that have left Git.
func managedTroubles(l screen.Look, now time.Time, sources []api.Source) string {
	var (
		b    strings.Builder
		left []api.ManagedObject
	)
	mark := l.Paint(screen.Notice, "•") + " "
	for _, s := range sources {
		if s.Held != nil {
			b.WriteString(l.Hang(mark, "Source "+s.Name+" applies nothing to the hub until Git is mended, or an admin runs `slipway source agree "+s.Name+"`:"))
			b.WriteString(lines(l, "    ", s.Held.Losses))
		}
		left = append(left, s.Left...)
	}
	for _, s := range sources {
		if m := s.Managed; m != nil && !m.Left.IsZero() && !slices.Contains(left, *m) {
			left = append(left, *m)
		}
	}
	for _, o := range left {
		b.WriteString(l.Hang(mark, objectName(o)+" left Git "+ago(now, o.Left)+" ("+join(" at ", o.By, short(o.LeftIn))+"), and stays in force. "+
			"Remove it with `slipway "+removal(o)+"`, or keep it with `slipway apply`."))
	}
	return b.String()
}

func objectName(o api.ManagedObject) string { return o.Kind + " " + o.Workspace + "/" + o.Name }

// removal is the command that removes an object.
func removal(o api.ManagedObject) string {
	command := "delete " + strings.ToLower(strings.TrimPrefix(o.Kind, "Cluster"))
	if slices.Contains([]string{"Source", "Cluster", "Credential"}, o.Kind) {
		command = strings.ToLower(o.Kind) + " remove"
	}
	return command + " " + o.Name + " -w " + o.Workspace
}

func managedObjects(l screen.Look, objects []api.ManagedObject) string {
	var rows [][]string
	for _, o := range objects {
		rows = append(rows, []string{o.Workspace, o.Kind, o.Name, when(!o.Left.IsZero(), l.Paint(screen.Notice, "left Git"))})
	}
	return titled(l, "Applied to the hub", table(l, []string{"WORKSPACE", "KIND", "NAME", "STATE"}, rows))
}

func managedBy(s api.Source) string {
	if s.Managed == nil {
		return ""
	}
	return s.Managed.By
}

// hubPlan lists what would change on the hub.
func hubPlan(l screen.Look, p *api.HubPlan) string {
	if p == nil {
		return ""
	}
	var rows [][]string
	for _, o := range p.Objects {
		if o.Result != api.Unchanged {
			rows = append(rows, []string{o.Workspace, o.Kind, o.Name, l.Paint(screen.Good, string(o.Result))})
		}
	}
	for _, o := range p.Leaving {
		rows = append(rows, []string{o.Workspace, o.Kind, o.Name, l.Paint(screen.Notice, "leaves Git, and stays")})
	}
	return sections(
		titled(l, "On the hub", table(l, []string{"WORKSPACE", "KIND", "NAME", "RESULT"}, rows)),
		settings(l, p.Settings),
		titled(l, "An admin must agree to", lines(l, "  ", p.Losses)),
	)
}

// hubChanges counts the objects that a plan would create or change on the hub, or that would leave Git.
func hubChanges(p *api.HubPlan) int {
	if p == nil {
		return 0
	}
	changed := slices.DeleteFunc(slices.Clone(p.Objects), func(o api.AppliedObject) bool { return o.Result == api.Unchanged })
	return len(changed) + len(p.Leaving)
}
