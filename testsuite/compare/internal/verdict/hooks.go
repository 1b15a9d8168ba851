package verdict

import (
	"slices"
	"strconv"
	"strings"
)

const (
	fieldHooks = "hooks"
	// fieldHooksBefore counts the hooks that had run when a CRD was created.
	fieldHooksBefore = "hooks before its creation"
	objectsMarker    = "(objects)"
)

// hookOrder lists the hooks that ran, and where among them the release's
// objects were written. Only an object that all of the tools wrote marks that
// place, since one tool skips an unchanged object and another does not.
func hookOrder(state State, all ...State) string {
	var order []string
	for _, write := range state.Writes {
		switch {
		case write.Hook:
			order = append(order, write.Object.String())
		case write.Object.isCRD(), write.Object.Kind == "Namespace", !writtenByAll(write.Object, all):
		case len(order) == 0 || order[len(order)-1] != objectsMarker:
			order = append(order, objectsMarker)
		}
	}
	if slices.Equal(order, []string{objectsMarker}) {
		return ""
	}
	return strings.Join(order, ", ")
}

func writtenByAll(key Key, all []State) bool {
	return !slices.ContainsFunc(all, func(state State) bool { return !state.wrote(key) })
}

func (s State) wrote(key Key) bool {
	return slices.ContainsFunc(s.Writes, func(write Write) bool { return write.Object == key })
}

// hookNames lists the hooks that ran, and not the objects.
func hookNames(state State) string { return hookOrder(state, State{}) }

func (s State) ranAsHook(key Key) bool {
	key.AsRun = true
	return s.Objects[key] != nil
}

// without returns the state less its writes of some objects.
func (s State) without(skip func(Key) bool) State {
	s.Writes = slices.DeleteFunc(slices.Clone(s.Writes), func(write Write) bool { return skip(write.Object) })
	return s
}

// hooksBefore counts the hooks that ran before an object was created. It is empty if the object was not.
func hooksBefore(state State, key Key) string {
	hooks := 0
	for _, write := range state.Writes {
		if write.Object == key && write.Created {
			return strconv.Itoa(hooks)
		}
		if write.Hook {
			hooks++
		}
	}
	return ""
}
