package health

import (
	_ "embed"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/cluster/health/rule"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

//go:embed kinds.yaml
var kindsFile []byte

// entry is what the table knows of some kinds. kinds.yaml explains its fields.
type entry struct {
	Group      string              `json:"group"`
	Kinds      []string            `json:"kinds"`
	Silent     bool                `json:"silent"`
	Needs      []string            `json:"needs"`
	Ignore     []map[string]string `json:"ignore"`
	InProgress string              `json:"inProgress"`
	Failed     string              `json:"failed"`
	Current    string              `json:"current"`
	Wants      string              `json:"wants"`

	rule *rule.Rule
}

var table = sync.OnceValue(func() map[schema.GroupKind]*entry {
	var entries []*entry
	if err := yaml.UnmarshalStrict(kindsFile, &entries); err != nil {
		panic(fmt.Errorf("read the embedded kinds.yaml: %w", err))
	}
	byKind := map[schema.GroupKind]*entry{}
	for _, e := range entries {
		e.rule = rule.New(assignment.HealthRule{InProgress: e.InProgress, Failed: e.Failed, Current: e.Current})
		for _, kind := range e.Kinds {
			byKind[schema.GroupKind{Group: e.Group, Kind: kind}] = e
		}
	}
	return byKind
})

// entryOf returns nil for a kind that the table does not know.
func entryOf(object *unstructured.Unstructured) *entry {
	// Crossplane's managed resources are thousands of kinds, which all have this field.
	if field(object, "spec", "forProvider") != nil {
		return table()[schema.GroupKind{Group: "crossplane.io", Kind: "Managed"}]
	}
	return table()[object.GroupVersionKind().GroupKind()]
}

// Silent reports whether a kind is known to get no status, even where its CRD allows one.
func Silent(kind schema.GroupKind) bool {
	e := table()[kind]
	return e != nil && e.Silent
}

// ignored returns a copy of the entry's ignored conditions. The entry may be nil.
func (e *entry) ignored() []map[string]string {
	if e == nil {
		return nil
	}
	return append([]map[string]string(nil), e.Ignore...)
}

// judge takes the whole object too, in which a condition that the user ignores is still there.
func (e *entry) judge(s status, whole *unstructured.Unstructured) Verdict {
	usual := general(s)
	outcome, err := e.rule.Run(s.object.Object)
	switch {
	case err != nil:
		return verdict(Progressing, ByShape, "its status cannot be read: %v", err)
	case outcome == rule.Current:
		return worse(verdict(Healthy, ByTable, "it has %s", e.Wants), byFirmConditions(s))
	case outcome == rule.None && e.Current == "":
		return e.judgeNeeds(usual, s, whole)
	case usual.State != Healthy:
		// The general rules quote the controller, which says more than the table can.
		return Verdict{State: stateOf[outcome], By: ByTable, Message: usual.Message}
	case len(s.fields) == 0:
		return unspoken
	}
	return verdict(stateOf[outcome], ByTable, "%s", join("it needs "+e.Wants, text(s.fields["message"])))
}

var unspoken = Verdict{State: Progressing, By: ByTable, Message: "its controller has not reported on it yet"}

func (e *entry) judgeNeeds(usual Verdict, s status, whole *unstructured.Unstructured) Verdict {
	if usual.State != Healthy || len(e.Needs) == 0 {
		return usual
	}
	if len(s.fields) == 0 {
		return unspoken
	}
	for _, name := range e.Needs {
		pairs := map[string]string{"type": name}
		ignored := hasCondition(whole, pairs) && !hasCondition(s.object, pairs)
		if !s.isTrue(name) && !ignored {
			return verdict(Progressing, ByTable, "it needs the condition %s to be True", name)
		}
	}
	return verdict(Healthy, ByTable, "%s is True", strings.Join(e.Needs, " is True, and "))
}
