package objectdiff

import (
	"cmp"
	"fmt"
	"strconv"
)

// Places returns the strings, numbers and booleans of objects, by the place of each.
// A place has no namespace, which a manifest may leave out, so it can have several.
func Places(objects ...map[string]any) map[string][]string {
	found := map[string][]string{}
	for _, object := range objects {
		walk(object, rootOf(object), func(place string, value any) any {
			found[place] = append(found[place], fmt.Sprint(value))
			return nil
		})
	}
	return found
}

// maskPlaces hides what two states of an object have in some places.
func maskPlaces(a, b map[string]any, hidden map[string]bool) {
	if len(hidden) == 0 {
		return
	}
	hide := func(object map[string]any, other map[string][]string, ifChanged string) {
		walk(object, rootOf(object), func(place string, value any) any {
			switch {
			case !hidden[place]:
				return nil
			case len(other[place]) > 0 && other[place][0] != fmt.Sprint(value):
				return ifChanged
			default:
				return masked
			}
		})
	}
	before, after := Places(a), Places(b)
	hide(a, after, maskedBefore)
	hide(b, before, maskedAfter)
}

func rootOf(object map[string]any) string {
	return fmt.Sprint(object["kind"], "/", nameOf(object["metadata"]))
}

// walk visits each value below a place, and replaces it if visit returns anything.
// An item of a list is known by its name if it has one, and else by its position.
func walk(value any, place string, visit func(place string, value any) any) any {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, item := range value {
			if replaced := walk(item, place+"/"+key, visit); replaced != nil {
				value[key] = replaced
			}
		}
	case []any:
		for i, item := range value {
			if replaced := walk(item, place+"/"+cmp.Or(nameOf(item), strconv.Itoa(i)), visit); replaced != nil {
				value[i] = replaced
			}
		}
	default:
		return visit(place, value)
	}
	return nil
}
