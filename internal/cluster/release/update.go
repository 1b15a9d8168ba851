package release

import (
	"context"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/release/internal/merge"
)

// update merges the manifest into an object that exists, and returns the API
// server's answer. With force it first tries to replace the object, as helm --force does.
//
// The edits of others can make a valid manifest invalid. Update then takes back
// those edits that are in the way, or else leaves those that cannot be taken back.
func (c *call) update(ctx context.Context, o *object, force bool, how mode) (*unstructured.Unstructured, error) {
	sides, err := c.sidesOf(ctx, o)
	if err != nil {
		return nil, err
	}
	u := &updater{call: c, object: o, how: how}
	// A replacement drops what controllers filled in, such as a volume's claim, which an adoption must not do.
	if force && !c.fromFleet && !protected(o.ref) {
		replacing := sides
		replacing.Replace = true
		if answer, err := u.try(ctx, replacing); !apierrors.IsInvalid(err) {
			return answer, err
		}
	}
	answer, refusal := u.try(ctx, sides)
	if len(refusedFields(refusal)) == 0 {
		return answer, refusal
	}
	if immutableFields(refusal) == "" {
		if answer, err := u.overruleEdits(ctx, sides, refusal); !apierrors.IsInvalid(err) {
			return answer, err
		}
	}
	if o.deployed {
		if answer, err := u.leaveEdits(ctx, sides, refusal); !apierrors.IsInvalid(err) {
			return answer, err
		}
	}
	return nil, refusal
}

// updater tries one merge of an object after another.
type updater struct {
	call   *call
	object *object
	how    mode

	// refused is the last merge that the API server refused, and refusal its answer.
	refused *unstructured.Unstructured
	refusal error
}

// try writes a merge. It makes no request if that changes nothing, or was just refused.
func (u *updater) try(ctx context.Context, sides merge.Sides) (*unstructured.Unstructured, error) {
	o, next := u.object, merge.Object(sides)
	if u.refused != nil && reflect.DeepEqual(next.Object, u.refused.Object) {
		return nil, u.refusal
	}
	if reflect.DeepEqual(next.Object, o.live.Object) {
		return o.live, nil
	}
	options := metav1.PatchOptions{FieldValidation: o.validation(), DryRun: u.how}
	answer, err := overwrite(u.call.hearing(ctx, o), u.call.api(o), next, options)
	if err != nil {
		u.refused, u.refusal = next, err
	}
	return answer, err
}

// overruleEdits makes the fields that were refused exactly what the manifest
// says, and then ever more of the fields around them, until the object is valid.
func (u *updater) overruleEdits(ctx context.Context, sides merge.Sides, refusal error) (*unstructured.Unstructured, error) {
	// The whole spec of a claim or a volume has its binding too.
	widest := 1
	if protected(u.object.ref) {
		widest = 2
	}
	var reset paths
	sides.Reset = reset.has
	for reset.widen(refusedFields(refusal), widest) {
		answer, err := u.try(ctx, sides)
		if !apierrors.IsInvalid(err) {
			return answer, err
		}
		refusal = err
	}
	return nil, refusal
}

// leaveEdits writes the fields that were refused only where the manifests changed
// them. A claim that was enlarged by hand, for one, can never be as Git says again.
func (u *updater) leaveEdits(ctx context.Context, sides merge.Sides, refusal error) (*unstructured.Unstructured, error) {
	left := paths(refusedFields(refusal))
	sides.Edited = left.has
	answer, err := u.try(ctx, sides)
	if err == nil {
		u.call.warn("%s: %s was edited in the cluster and cannot be changed back, so the edit stays", u.object.ref, strings.Join(left[0], "."))
	}
	return answer, err
}

// paths names fields, without the indexes of lists.
type paths [][]string

func (p *paths) has(at merge.Place) bool {
	return slices.ContainsFunc(*p, func(path []string) bool { return slices.Equal(path, at.Names) })
}

// widen adds each field, or else the nearest parent that it lacks, and reports whether it added any.
func (p *paths) widen(fields [][]string, widest int) bool {
	before := slices.Clone(*p)
	for _, field := range fields {
		for depth := len(field); depth >= widest; depth-- {
			if !before.has(merge.Place{Names: field[:depth]}) {
				*p = append(*p, field[:depth])
				break
			}
		}
	}
	return len(*p) > len(before)
}

var subscript = regexp.MustCompile(`\[[^\]]*\]`)

// refusedFields returns the fields that the API server found invalid.
func refusedFields(err error) [][]string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil {
		return nil
	}
	var fields [][]string
	for _, cause := range status.ErrStatus.Details.Causes {
		if path := strings.Split(subscript.ReplaceAllString(cause.Field, ""), "."); path[0] != "" && path[0] != "metadata" {
			fields = append(fields, path)
		}
	}
	return fields
}
