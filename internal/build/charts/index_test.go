package charts

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/slipway-cd/slipway/internal/base/digest"
)

func TestDroppingUnusedFieldsChangesNoEntry(t *testing.T) {
	const written = `apiVersion: v1
entries:
  web:
  - annotations:
      images: |
        - name: unused
          version: 9.9.9

        # unused
    dependencies:
    - name: unused
      version: 8.8.8
    description: "unused, and
      version: 7.7.7"
    urls:
    - https://example.com/web-1.0.0.tgz
    version: 1.0.0
  - version: "1.10"
    # A comment.
    maintainers: &people
    - name: unused
    urls: [a.tgz,
      b.tgz]
  db:
    -   name: unused
        maintainers: *people
        urls:
          - db.tgz
        version:
          2.0.0
    - {version: 2.1.0, urls: [c.tgz]}
    -
      version: 2.2.0
      urls:
      - d.tgz
  none: []
generated: today
`
	for _, text := range []string{written, strings.ReplaceAll(written, "\n", "\r\n")} {
		var want, got index
		require.NoError(t, yaml.Unmarshal([]byte(text), &want))
		kept := withoutUnusedFields([]byte(text))
		require.NoError(t, yaml.Unmarshal(kept, &got))
		assert.Equal(t, want, got)
		assert.NotContains(t, string(kept), "unused")
	}
}

func TestALargeIndexIsReadAndAHugeOneRefused(t *testing.T) {
	entry := "  - keywords: [" + strings.Repeat("a,", 1000) + "]\n    version: 1.0.0\n"
	idx, err := parseIndex([]byte("entries:\n  web:\n" + strings.Repeat(entry, 2000)))
	require.NoError(t, err)
	assert.Len(t, idx.Entries["web"], 2000)

	_, err = parseIndex([]byte("entries: {web: [" + strings.Repeat("{},", maxIndexItems) + "]}"))
	requireProblem(t, err, "the index is too large")
}

func TestAnIndexIsDownloadedAgainOnlyIfItMayHaveChanged(t *testing.T) {
	for name, tc := range map[string]struct {
		etag, dated bool
		downloads   int
	}{"ETag": {etag: true, downloads: 1}, "Last-Modified": {dated: true, downloads: 1}, "neither": {downloads: 3}} {
		t.Run(name, func(t *testing.T) {
			var (
				mu        sync.Mutex
				version   = 1
				downloads int
			)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				if version == 0 {
					w.WriteHeader(http.StatusForbidden)
					return
				}
				text := fmt.Sprintf("entries:\n  web:\n  - version: %d.0.0\n", version)
				if tc.etag {
					w.Header().Set("ETag", `"`+digest.Of([]byte(text)).Short()+`"`)
				}
				var modified time.Time
				if tc.dated {
					modified = time.Unix(int64(version), 0)
				}
				body := strings.NewReader(text)
				http.ServeContent(w, r, "", modified, body)
				if body.Len() == 0 {
					downloads++
				}
			}))
			defer server.Close()
			indexes := NewIndexes()
			latest := func() (string, error) {
				return indexes.Resolver(nil, "default", nil).Latest(t.Context(), Ref{Repo: server.URL, Chart: "web"})
			}
			publish := func(v int) int {
				mu.Lock()
				defer mu.Unlock()
				version = v
				return downloads
			}
			for range 3 {
				got, err := latest()
				require.NoError(t, err)
				require.Equal(t, "1.0.0", got)
			}
			assert.Equal(t, tc.downloads, publish(2))
			got, err := latest()
			require.NoError(t, err)
			assert.Equal(t, "2.0.0", got)

			publish(0)
			_, err = latest()
			requireProblem(t, err, "access was refused")
		})
	}
}
