package verdict

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A value is random if the two Helms, given the same input, got different
// values of one shape. Each cluster's value is then replaced by one label,
// wherever and whenever it appears. So a password that is drawn again where Helm
// keeps it, or two fields that should hold one certificate, still show as differences.

const (
	randomPrefix = "<random: "
	// shortestRandom keeps counts and switches from being taken for random.
	shortestRandom = 5
)

var (
	pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z ]+)-----.*?-----END [A-Z ]+-----`)
	uuid     = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	// allocated matches the fields that the API server draws from a pool.
	allocated = regexp.MustCompile(`(clusterIP|clusterIPs\[\d\]|[nN]odePort)$`)
)

// labels maps one cluster's random values to their labels.
type labels map[string]string

// labeller labels the random values of a life, round by round.
type labeller struct{ slipway, helm3, helm4 labels }

func newLabeller() labeller { return labeller{labels{}, labels{}, labels{}} }

// label returns the round with labels in place of random values. Helm 4 is no
// control once it has parted from Helm 3.
func (l labeller) label(round Round, control bool) Round {
	for _, key := range sortedKeys(round.Helm3.Objects) {
		fields := round.Helm3.Objects[key]
		for _, field := range slices.Sorted(maps.Keys(fields)) {
			helm3, slipway, helm4 := fields[field], round.Slipway.Objects[key][field], round.Helm4.Objects[key][field]
			if helm3 == slipway || l.helm3[helm3] != "" || isOrder(field) {
				continue
			}
			label := fmt.Sprintf("%s%s, %s, %s>", randomPrefix, round.Step, key, field)
			drawn := control && l.helm4[helm4] == "" && helm4 != slipway && alike(helm3, helm4)
			_, rendered := round.Helm3.Manifest[key][field]
			assigned := !rendered && (uuid.MatchString(helm3) || allocated.MatchString(field) || field == "metadata.name")
			if !drawn && !assigned {
				continue
			}
			l.helm3[helm3] = label
			if drawn {
				l.helm4[helm4] = label
			}
			if l.slipway[slipway] == "" && alike(helm3, slipway) && (!drawn || keepsWhatIsFixed(slipway, helm3, helm4)) {
				l.slipway[slipway] = label
			}
		}
	}
	round.Slipway.Objects = l.slipway.replace(round.Slipway.Objects)
	round.Helm3.Objects = l.helm3.replace(round.Helm3.Objects)
	round.Helm4.Objects = l.helm4.replace(round.Helm4.Objects)
	return round
}

func (l labels) replace(objects map[Key]Fields) map[Key]Fields {
	replaced := make(map[Key]Fields, len(objects))
	for key, fields := range objects {
		replaced[key] = make(Fields, len(fields))
		for field, value := range fields {
			replaced[key][field] = cmp.Or(l[value], value)
		}
	}
	return replaced
}

// alike reports whether two values could be two draws of one thing.
func alike(a, b string) bool {
	if a == b || len(plain(a)) < shortestRandom || len(plain(b)) < shortestRandom {
		return false
	}
	a, b = outline(a), outline(b)
	return strings.Count(a, "\n") == strings.Count(b, "\n") && 2*max(len(a), len(b)) <= 3*min(len(a), len(b))
}

// keepsWhatIsFixed reports whether a value has every word on which two draws
// agree, so that one password does not excuse the rest of its file.
func keepsWhatIsFixed(value, draw1, draw2 string) bool {
	has, other := words(value), words(draw2)
	for word := range words(draw1) {
		if other[word] && !has[word] {
			return false
		}
	}
	return true
}

// outline returns a value's text with each key and certificate cut down to its type.
func outline(value string) string { return pemBlock.ReplaceAllString(plain(value), "PEM $1") }

func words(value string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsFuncSeq(outline(value), func(r rune) bool { return strings.ContainsRune(" \t\n\"',:=@", r) }) {
		set[word] = true
	}
	return set
}

func sortedKeys(sets ...map[Key]Fields) []Key {
	all := map[Key]Fields{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return slices.SortedFunc(maps.Keys(all), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.String(), b.String()), cmp.Compare(a.Group, b.Group))
	})
}
