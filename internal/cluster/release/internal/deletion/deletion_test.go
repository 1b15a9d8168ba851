package deletion_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/deletion"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// upgrade takes objects such as "a" for a ConfigMap, or "Job/a". A StatefulSet is stateful.
func upgrade(size int, deleted, added string) deletion.Upgrade {
	ref := func(text string) kube.Ref {
		kind, name, found := strings.Cut(text, "/")
		if !found {
			kind, name = "ConfigMap", text
		}
		return kube.Ref{Group: map[string]string{"Job": "batch", "StatefulSet": "apps"}[kind], Kind: kind, Namespace: "ns", Name: name}
	}
	u := deletion.Upgrade{Size: size}
	for text := range strings.FieldsSeq(deleted) {
		u.Deleted = append(u.Deleted, deletion.Object{Ref: ref(text), Stateful: ref(text).Kind == "StatefulSet"})
	}
	for text := range strings.FieldsSeq(added) {
		u.Added = append(u.Added, ref(text))
	}
	return u
}

func TestObjection(t *testing.T) {
	t.Parallel()
	usual := wire.DeletionLimits{MaxObjects: 2, MaxPercent: 50}
	for name, c := range map[string]struct {
		upgrade deletion.Upgrade
		limits  wire.DeletionLimits
		want    string
	}{
		"nothing":                       {upgrade(0, "", "a"), wire.DeletionLimits{}, ""},
		"two, though they are all":      {upgrade(2, "a b", ""), usual, ""},
		"three that are half":           {upgrade(6, "a b c", ""), usual, ""},
		"three that are over half":      {upgrade(5, "a b c", ""), usual, "3 of the release's 5 objects"},
		"new objects make up for none":  {upgrade(3, "a b c", "d e f g"), usual, "3 of the release's 3 objects"},
		"one StatefulSet":               {upgrade(100, "StatefulSet/db", ""), usual, "StatefulSet ns/db, which may hold data"},
		"a StatefulSet has no heir":     {upgrade(9, "StatefulSet/db-12345", "StatefulSet/db-67890"), usual, "StatefulSet ns/db-12345"},
		"Jobs":                          {upgrade(4, "Job/a Job/b Job/c d", ""), usual, ""},
		"generated, with successors":    {upgrade(3, "a-7g9kh2t4mc b-bcdfghkmtb Secret/c-0af31", "a-bcdfghkmtt b-24567892bc Secret/c-9be02"), usual, ""},
		"generated, with none":          {upgrade(3, "a-7g9kh2t4mc b-7g9kh2t4mc c-7g9kh2t4mc", ""), usual, "3 of"},
		"a successor replaces only one": {upgrade(4, "a-11111 a-22222 a-33333 a-44444", "a-55555"), usual, "3 of"},
		"a successor of another kind":   {upgrade(3, "a-11111 b c", "Secret/a-22222"), usual, "3 of"},
		"a mistyped suffix is no hash":  {upgrade(3, "a-production b-production c-eu1", "a-productiom b-productiom c-eu2"), usual, "3 of"},
		"any deletion":                  {upgrade(100, "a", ""), wire.DeletionLimits{}, "1 of"},
		"any share":                     {upgrade(3, "a b c", ""), wire.DeletionLimits{MaxPercent: 100}, ""},
		"a StatefulSet that is allowed": {upgrade(9, "StatefulSet/a", ""), wire.DeletionLimits{MaxObjects: 2, MaxStateful: 1}, ""},
		"one StatefulSet too many":      {upgrade(9, "StatefulSet/a StatefulSet/b", ""), wire.DeletionLimits{MaxObjects: 2, MaxStateful: 1}, "2 objects that may hold data"},
	} {
		if got := c.upgrade.Objection(c.limits); c.want == "" {
			assert.Empty(t, got, name)
		} else {
			assert.Contains(t, got, c.want, name)
		}
	}
}

func TestTheListIsTheSameInAnyOrder(t *testing.T) {
	t.Parallel()
	want := "- StatefulSet ns/db (may hold data)\n- ConfigMap ns/a-22222\n- ConfigMap ns/b\n"
	assert.Equal(t, want, upgrade(9, "b a-11111 Job/j a-22222 StatefulSet/db", "a-33333").List())
	assert.Equal(t, want, upgrade(9, "StatefulSet/db a-22222 a-11111 b", "a-33333").List())
}
