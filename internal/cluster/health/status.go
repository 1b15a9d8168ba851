package health

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// status is what an object's controller has said.
type status struct {
	object *unstructured.Unstructured
	fields map[string]any
	// lists has status.conditions first, and then the conditions of each part, such as a route's parent.
	lists []conditionList
}

// conditionList has the latest condition of each type.
type conditionList struct {
	// part is empty for the object's own conditions.
	part string
	// stale conditions speak of an older generation, and current ones do not.
	current, stale []condition
}

type condition struct {
	name, status, reason, message, severity string
	// generation is the one that it speaks of, or zero.
	generation int64
	changed    time.Time
}

func (c condition) is(status string) bool { return strings.EqualFold(c.status, status) }

func (c condition) String() string {
	name := cmp.Or(c.name, "a condition")
	if c.status == "" {
		return join(name+" has no status", c.reason, c.message)
	}
	return join(name+" is "+c.status, c.reason, c.message)
}

// readStatus returns all that it could read, even with an error.
func readStatus(object *unstructured.Unstructured) (status, error) {
	s := status{object: object, lists: []conditionList{{}}}
	switch value := object.Object["status"].(type) {
	case nil:
		return s, nil
	case string:
		s.fields = map[string]any{"status": value}
		return s, nil
	case map[string]any:
		s.fields = value
	default:
		return s, errors.New("status is not a map")
	}

	var err error
	if s.lists[0], err = readConditions(s.fields["conditions"], object.GetGeneration()); err != nil {
		return s, err
	}
	if err := checkGeneration(s.fields); err != nil {
		return s, err
	}
	if s.isTrue("Ready") {
		return s, nil // The controller has summed the parts up.
	}
	for path, part := range partsOf(s.fields) {
		list, err := readConditions(part["conditions"], object.GetGeneration())
		if err != nil {
			return s, fmt.Errorf("in %s, %w", path, err)
		}
		if len(list.current)+len(list.stale) > 0 {
			list.part = path
			s.lists = append(s.lists, list)
		}
	}
	return s, nil
}

func checkGeneration(fields map[string]any) error {
	switch fields["observedGeneration"].(type) {
	case nil, string, int64, float64:
		return nil
	}
	return errors.New("observedGeneration is neither a number nor text")
}

// readConditions takes a list of conditions, or a map of them by type.
func readConditions(value any, generation int64) (conditionList, error) {
	var entries []any
	var names []string
	switch value := value.(type) {
	case nil:
	case []any:
		entries, names = value, make([]string, len(value))
	case map[string]any:
		names = slices.Sorted(maps.Keys(value))
		for _, name := range names {
			entries = append(entries, value[name])
		}
	default:
		return conditionList{}, errors.New("conditions is not a list")
	}

	var latest []condition
	places := map[string]int{}
	for i, entry := range entries {
		fields, ok := entry.(map[string]any)
		if !ok {
			return conditionList{}, errors.New("a condition is not a map with a type and a status")
		}
		c, err := readCondition(fields, names[i])
		if err != nil {
			return conditionList{}, err
		}
		// Some controllers keep a log, in which a type comes again and again.
		if at, seen := places[c.name]; !seen {
			places[c.name], latest = len(latest), append(latest, c)
		} else if !c.changed.Before(latest[at].changed) {
			latest[at] = c
		}
	}

	var list conditionList
	for _, c := range latest {
		switch {
		case c.name == "" && c.reason != "Error":
		case c.generation > 0 && c.generation < generation:
			list.stale = append(list.stale, c)
		default:
			list.current = append(list.current, c)
		}
	}
	return list, nil
}

func readCondition(fields map[string]any, name string) (condition, error) {
	var c condition
	for _, key := range []string{"type", "status"} {
		switch fields[key].(type) {
		case nil, string, bool:
		default:
			return c, fmt.Errorf("a condition's %s is not text", key)
		}
	}
	c.name = cmp.Or(text(fields["type"]), name, text(fields["name"]))
	c.status, c.reason, c.message = text(fields["status"]), text(fields["reason"]), text(fields["message"])
	c.severity = text(fields["severity"])
	c.generation, _ = number(fields["observedGeneration"])
	c.changed, _ = time.Parse(time.RFC3339, text(fields["lastTransitionTime"])) // The zero time is before all others.
	return c, checkGeneration(fields)
}

// find returns one of the object's own current conditions.
func (s status) find(name string) (condition, bool) {
	for _, c := range s.lists[0].current {
		if strings.EqualFold(c.name, name) {
			return c, true
		}
	}
	return condition{}, false
}

func (s status) isTrue(name string) bool {
	c, _ := s.find(name)
	return c.is("True")
}

// text returns a scalar as it would be written, and nothing for anything else.
func text(value any) string {
	switch value.(type) {
	case string, bool, int64, float64:
		return fmt.Sprint(value)
	}
	return ""
}

// number reads a whole number, also from text.
func number(value any) (int64, bool) {
	switch value := value.(type) {
	case int64:
		return value, true
	case float64:
		return int64(value), true
	case string:
		n, err := strconv.ParseInt(value, 10, 64)
		return n, err == nil
	}
	return 0, false
}

func field(object *unstructured.Unstructured, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	return value
}
