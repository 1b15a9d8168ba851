package verdict

import (
	"regexp"
	"slices"
	"strings"
)

// varying matches what may change in a name or a value from one rendering to the next.
var varying = regexp.MustCompile(`<random: [^>]*>|\d+`)

func stem(text string) string { return varying.ReplaceAllString(text, "") }

// Slipway renders the chart again and runs the hooks that Helm ran to upgrade to it. Helm writes a stored manifest.
func goingBackIsAnUpgrade(e evidence) bool {
	if e.Step != Rollback {
		return false
	}
	now, upgrade, failure := e.now(), e.round(Upgrade), e.round(FailedUpgrade)
	if e.Field == fieldHooks {
		return stem(hookNames(now.Slipway)) == stem(hookNames(upgrade.Helm3))
	}
	if now.Slipway.ranAsHook(e.Object) || now.Helm3.ranAsHook(e.Object) {
		return true
	}

	// What is left is what every rendering changes, such as a certificate, or a name that holds the revision.
	if e.Field == FieldExists {
		first, second := namesakes(upgrade.Helm3.Manifest, e.Object), namesakes(failure.Helm3.Manifest, e.Object)
		return len(first) == len(second) && !slices.Equal(first, second) && len(namesakes(now.Slipway.Objects, e.Object)) == len(first)
	}
	first, second := upgrade.Helm3.Objects[e.Object][e.Field], failure.Helm3.Objects[e.Object][e.Field]
	return e.Helm3 == first && first != second && stem(first) == stem(second) && e.Slipway != "" && !e.keptBySlipway()
}

// namesakes returns the objects whose keys differ from this one only in what varies.
func namesakes(objects map[Key]Fields, key Key) []Key {
	return slices.DeleteFunc(sortedKeys(objects), func(other Key) bool { return stem(other.String()) != stem(key.String()) })
}

var leftoverHook = regexp.MustCompile(`(jobs\.batch|pods) "[^"]+" already exists`)

func leftoverHookIsReplaced(e evidence) bool {
	return e.onlyHelmFailed("hook") && leftoverHook.MatchString(e.now().Helm3.Output)
}

func holdsData(key Key) bool { return key.Kind == "Namespace" || key.Kind == "PersistentVolumeClaim" }

// Slipway writes such a hook only if it has changed, and never makes it anew.
func hookDataIsKept(e evidence) bool {
	if e.Field == fieldHooks {
		slipway, helm3 := e.now().Slipway.without(holdsData), e.now().Helm3.without(holdsData)
		if e.Step == Rollback {
			return stem(hookNames(slipway)) == stem(hookNames(e.round(Upgrade).Helm3.without(holdsData)))
		}
		return hookOrder(slipway, slipway, helm3) == hookOrder(helm3, slipway, helm3)
	}
	live := e.Object
	live.AsRun = false
	before := e.before().Slipway.Objects[live]
	if !holdsData(live) || !e.now().Helm3.ranAsHook(live) || before == nil {
		return false
	}
	return e.Object.AsRun || e.Slipway == before[e.Field] && strings.HasPrefix(e.Helm3, randomPrefix)
}

func generatedHookIsDeleted(e evidence) bool {
	return e.onlyHelmFailed("resource name may not be empty")
}

func listItemIsMarkedAsHook(e evidence) bool {
	return strings.HasPrefix(e.Field, fieldHook) && e.Helm3 == "" && e.now().Helm3.ranAsHook(e.Object) && e.manifest() == nil
}

func historyIsShorter(e evidence) bool {
	const kept = 2
	slipway, helm := strings.Fields(e.Slipway), strings.Fields(e.Helm3)
	return e.Object == Release && e.Field == FieldHistory && len(helm) > kept && slices.Equal(slipway, helm[len(helm)-kept:])
}
