package view

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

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
	return screen.Clean(string(text)), nil
}

// History lists a release's Helm revisions.
func History(l screen.Look, now time.Time, history []api.HelmRevision) string {
	var rows [][]string
	for _, r := range history {
		cells := []string{strconv.Itoa(r.Revision), r.Status, ago(now, r.Updated), short(r.Commit), chartOf(r.Software)}
		rows = append(rows, withImages(cells, imagesOf(r.Software), r.Description)...)
	}
	return l.Table([]string{"REV", "STATUS", "UPDATED", "COMMIT", "CHART", "IMAGES", "DESCRIPTION"}, rows)
}
