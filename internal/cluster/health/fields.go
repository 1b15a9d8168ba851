package health

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Words in the keys of a status.
var (
	// phaseKeys end the keys of fields that hold a phase, as in state and clusterStatus.
	phaseKeys = newVocabulary(`health phase state status`)
	// flagKeys are the keys of fields that must not be false.
	flagKeys = newVocabulary(`applied available created healthy ready readyToUse synced valid`)
	// errorKeys are the keys of fields that must be empty.
	errorKeys = newVocabulary(`error errorMessage errorReason errors failureMessage failureReason lastError lastErrors problems validationErrors`)
	// pastKeys mark what is not about the present.
	pastKeys = newVocabulary(`conditions desired events histories history old previous target`)
)

// maxPartDepth is how far below status its parts are looked for.
const maxPartDepth = 2

// byFields judges a status by its phases, flags, errors and counts of replicas.
func byFields(s status) Verdict {
	var worst Verdict
	for _, key := range slices.Sorted(maps.Keys(s.fields)) {
		if state := s.meaningOfField(key); state > worst.State {
			worst = verdict(state, ByFields, "%s", s.describe(key))
		}
	}
	if worst.State != Healthy || s.saysReady() {
		return worst
	}
	for path, part := range partsOf(s.fields) {
		if why := troubleOfPart(path, part); why != "" {
			return verdict(Progressing, ByFields, "%s", why)
		}
	}
	if pods, counted := Replicas(s.object); counted && pods.Ready < pods.Wanted {
		return verdict(Progressing, ByFields, "%s", pods)
	}
	return worst
}

// troubleOfPart says what is wrong with a part of a status, or returns "".
func troubleOfPart(path string, part map[string]any) string {
	// A part such as status.health or status.jobStatus holds the phase of the whole.
	isPhase := strings.Count(path, ".") == 1 && !strings.HasSuffix(path, "]") && phraseOf(path).endsIn(phaseKeys)
	for _, key := range slices.Sorted(maps.Keys(part)) {
		phase, _ := part[key].(string)
		if !phaseKeys.has(key) && (!isPhase || !phraseOf(key).endsIn(phaseKeys)) {
			continue
		}
		if words := phraseOf(phase); isIll(words) || isPhase && phaseKeys.has(key) && words.busy() {
			return fmt.Sprintf("%s.%s is %s", path, key, phase)
		}
	}
	ready, hasReady := number(part["readyReplicas"])
	if wanted, _ := number(part["replicas"]); hasReady && ready < wanted {
		return join(path, Pods{Ready: ready, Wanted: wanted}.String())
	}
	return ""
}

func (s status) meaningOfField(key string) State {
	value, name := s.fields[key], phraseOf(key)
	phase, _ := value.(string)
	// A plain phase speaks for the whole object. One such as backupStatus gives way to Ready.
	isPhase := phaseKeys.has(key) || name.endsIn(phaseKeys) && !name.has(pastKeys) && !s.saysReady()
	switch words := phraseOf(phase); {
	case phaseKeys.has(key) && strings.EqualFold(phase, "Failed"):
		return Failed
	case isPhase && (isIll(words) || words.busy() && !s.isTrue("Ready")):
		return Progressing
	case flagKeys.has(key) && (strings.EqualFold(text(value), "false") || isShort(phase) || isIll(words)):
		return Progressing
	case key == "failed" && value == true:
		return Progressing
	case errorKeys.has(key) && !isEmpty(value) && !s.saysReady():
		return Progressing
	case key == "display" || key == "summary":
		// Rancher's kinds sum themselves up there.
		if summary, _ := value.(map[string]any); summary["error"] == true || summary["transitioning"] == true {
			return Progressing
		}
	}
	return Healthy
}

// isIll reports whether a phase says that something is wrong.
func isIll(phase phrase) bool {
	if phase.reaches(doneWords) {
		return false
	}
	stated, denied := phase.cutAtNegation()
	if stated.has(faultWords) || stated.has(illWords) && !stated.has(scaleWords) {
		return true
	}
	denies := slices.Contains(denied, "not") && !denied.has(faultWords)
	return (denies || denied.faulty()) && !denied.endsIn(needWords)
}

var (
	// needWords, after "not", say that there is nothing to do.
	needWords = newVocabulary(`applicable configured enabled needed required requested`)
	// scaleWords tell ScaledDown from Down.
	scaleWords = newVocabulary(`scale scaled`)
)

// isShort is true of a count such as 1/3.
func isShort(count string) bool {
	left, right, _ := strings.Cut(count, "/")
	have, isCount := number(left)
	want, _ := number(right)
	return isCount && have < want
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return slices.Contains([]string{"", "0", "false", "none"}, strings.ToLower(text(value)))
}

// describe words a field of the status, with the controller's own explanation.
func (s status) describe(key string) string {
	if value := text(s.fields[key]); value != "" {
		return join(fmt.Sprintf("status.%s is %s", key, value), text(s.fields["reason"]), text(s.fields["message"]))
	}
	return join(fmt.Sprintf("status.%s reports trouble", key), text(field(s.object, "status", key, "message")))
}

// partsOf yields the maps within a status, with their paths, in a fixed order.
func partsOf(fields map[string]any) iter.Seq2[string, map[string]any] {
	return func(yield func(string, map[string]any) bool) { walk("status", fields, maxPartDepth, yield) }
}

func walk(path string, fields map[string]any, depth int, yield func(string, map[string]any) bool) bool {
	visit := func(path string, value any) bool {
		part, ok := value.(map[string]any)
		return !ok || yield(path, part) && (depth == 1 || walk(path, part, depth-1, yield))
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if phraseOf(key).has(pastKeys) {
			continue
		}
		if !visit(path+"."+key, fields[key]) {
			return false
		}
		items, _ := fields[key].([]any)
		for i, item := range items {
			if !visit(fmt.Sprintf("%s.%s[%d]", path, key, i), item) {
				return false
			}
		}
	}
	return true
}

// Pods counts a workload's pods.
type Pods struct{ Ready, Wanted int64 }

func (p Pods) String() string { return fmt.Sprintf("%d of %d pods are ready", p.Ready, p.Wanted) }

// Replicas counts the pods of a workload, or of anything that reports them as one does.
func Replicas(object *unstructured.Unstructured) (pods Pods, counted bool) {
	first := func(paths ...string) (int64, bool) {
		for _, path := range paths {
			if n, ok := number(field(object, strings.Split(path, ".")...)); ok {
				return n, true
			}
		}
		return 0, false
	}
	var hasWanted, hasReady bool
	pods.Wanted, hasWanted = first("spec.replicas", "status.desiredNumberScheduled", "status.replicas", "spec.instances")
	pods.Ready, hasReady = first("status.readyReplicas", "status.numberReady", "status.availableReplicas", "status.readyInstances", "status.ready")
	if unavailable, given := number(field(object, "status", "unavailableReplicas")); given && !hasReady {
		pods.Ready, hasReady = max(pods.Wanted-unavailable, 0), true
	}
	// Kubernetes' own workloads leave out a count of zero. Another kind may never give one.
	group := object.GroupVersionKind().Group
	return pods, hasWanted && (hasReady || group == "apps" || group == "")
}
