package view

import (
	"strconv"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// History lists a release's Helm revisions.
func History(l screen.Look, now time.Time, history []api.HelmRevision) string {
	var rows [][]string
	for _, r := range history {
		cells := []string{strconv.Itoa(r.Revision), r.Status, ago(now, r.Updated), short(r.Commit), words.Chart(r.Software)}
		rows = append(rows, withImages(cells, imagesOf(r.Software), r.Description)...)
	}
	return l.Table([]string{"REV", "STATUS", "UPDATED", "COMMIT", "CHART", "IMAGES", "DESCRIPTION"}, rows)
}
