package words

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Chart is a chart's name and version, if they are known.
func Chart(s *wire.Software) string {
	if s == nil {
		return ""
	}
	return Join(" ", s.Chart, s.ChartVersion)
}

// Object names an object, and says what is wrong with it.
func Object(o wire.ObjectStatus) string {
	return Join(": ", o.Kind+" "+Join("/", o.Namespace, o.Name), o.Message)
}

// Beside returns a message without an ending that only repeats the first of the objects.
func Beside(message string, list []wire.ObjectStatus) string {
	if len(list) == 0 {
		return message
	}
	first := list[0]
	for n := range len(first.Details) + 1 {
		repeat := strings.Join(append([]string{Object(first)}, first.Details[:n]...), "; ")
		if rest, ok := strings.CutSuffix(message, repeat); ok {
			return strings.TrimSpace(rest)
		}
	}
	return message
}

// HeldTitle introduces the diff of a release that waits for approval.
func HeldTitle(reason wire.Reason) string {
	if reason == wire.ReasonDeletionHeld {
		return "The upgrade would delete"
	}
	return "Adopting it would change"
}

// Repaired sums a repair up.
func Repaired(repaired api.Repaired) string {
	n := repaired.Counts()
	if n == (api.RepairCounts{}) {
		return "Nothing has drifted in " + Count(len(repaired.Releases), "release") + " on " + repaired.Cluster + "."
	}
	rest := Join(", ", Counted(n.Exempt, "exempt"), Counted(n.Failed, "failed"), When(n.Skipped > 0, Count(n.Skipped, "release")+" skipped"))
	return Join("; ", "Put back "+Count(n.Repaired, "object")+" on "+repaired.Cluster, rest) + "."
}

// Values returns a release's values as YAML.
func Values(detail api.ReleaseDetail) (string, error) { return asYAML(detail.Values) }

// Manifest returns a release's objects as a YAML stream.
func Manifest(detail api.ReleaseDetail) (string, error) {
	var b strings.Builder
	for _, object := range detail.Objects {
		text, err := asYAML(object)
		if err != nil {
			return "", err
		}
		b.WriteString("---\n" + text)
	}
	return b.String(), nil
}

func asYAML(document json.RawMessage) (string, error) {
	text, err := yamlfile.Marshal(document)
	if err != nil {
		return "", fmt.Errorf("write the agent's answer as YAML: %w; try -o json", err)
	}
	// What JSON had escaped, YAML may not.
	return Clean(string(text)), nil
}
