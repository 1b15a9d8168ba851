package starter

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestBadUsageExitsWithTwoAndChangesNothing(t *testing.T) {
	h := newFakeHub(t) // Any other call would be answered by the mux, and exit with 1.
	h.on(api.ListSources, []api.Source{{Name: "shop"}})
	const url = "https://git.example.com/shop"
	for line, want := range map[string]string{
		"deplyo":                                      "did you mean `slipway deploy`?",
		"cluster lst":                                 "did you mean `slipway cluster list`?",
		"cluster add":                                 "an argument is missing: slipway cluster add NAME",
		"cluster add a b":                             `"b" is one argument too many`,
		"cluster add a --label env":                   "write it like env=prod",
		"cluster add a --label e!=x":                  "is not a valid label",
		"cluster add a --label e=x --label e=y":       "given twice",
		"cluster label a e=x e-":                      "both set and unset",
		"cluster list --nope":                         "See `slipway cluster list --help`.",
		"cluster list -o yaml":                        "use one of text, json",
		"deploy " + url:                               "say which clusters",
		"deploy " + url + " --all --cluster prod":     "only one of",
		"deploy " + url + " --selector a>1":           "is not a label selector",
		"deploy " + url + " --all --ref=":             "--ref is empty",
		"deploy " + url + " --all --timeout 5":        "write it like 30s",
		"deploy " + url + " --all --rollout x.yml":    "--rollout x.yml: no such file",
		"deploy . --all --ref main":                   "--ref means nothing",
		"deploy . --all --follow":                     "cannot be followed",
		"deploy . --all --polling-interval 1m":        "need --follow",
		"deploy nowhere --all":                        "neither a folder nor a Git URL",
		"deploy starter.go --all":                     "is a file",
		"deploy file:///srv/shop --all":               "give the folder's path",
		"plan":                                        "say what to plan",
		"plan shop --adopt":                           "only its --ref, --image, --rollout and --manages",
		"plan shop --image web=acme/web":              "write NAME=REPOSITORY:TAG",
		"rollout show shop/x":                         "name it like shop/7",
		"rollout show shop/0":                         "name it like shop/7",
		"rollout undo shop/7 --cluster=":              "--cluster is empty",
		"rollout approve shop":                        "name the one rollout",
		"rollout approve shop/7 --override soak":      "needs a --reason",
		"rollout approve s/7 --override x --reason y": "use window or soak",
		"rollout watch":                               "an argument is missing",
		"rollout watch shop/7 --commit abc":           "name only the source",
		"rollout watch shpo --commit abc":             `no source "shpo"`,
		"status --state Broken":                       "use Failed, NotReady",
		"credential set git --url " + url:             "holds nothing",
		"apply":                                       "say what to apply",
		"apply -f -":                                  "found nothing to apply",
	} {
		t.Run(line, func(t *testing.T) {
			got := runLine(t, line)
			assert.Equal(t, 2, got.code, got.stderr)
			assert.Contains(t, got.stderr, want)
			assert.Empty(t, got.stdout)
		})
	}
}

func TestRefusals(t *testing.T) {
	for status, want := range map[int]ending{
		http.StatusBadRequest:          {code: 2, stderr: "error: no[2J\n"},
		http.StatusNotFound:            {code: 2, stderr: "error: no[2J\n"},
		http.StatusConflict:            {code: 1, stderr: "error: no[2J\n"},
		http.StatusInternalServerError: {code: 1, stderr: "error: no[2J\n"},
	} {
		newFakeHub(t).on(api.PauseSource, refusal(status, "no\x1b[2J"))
		assert.Equal(t, want, runLine(t, "source pause shop"), status)
	}
}

func TestReachingTheHub(t *testing.T) {
	h := newFakeHub(t)
	h.on(api.ListClusters, refusal(http.StatusUnauthorized, "no"))
	check := func(got ending, code int, want string) {
		t.Helper()
		assert.Equal(t, code, got.code)
		assert.Contains(t, got.stderr, want)
		assert.NotContains(t, got.stderr, "hunter2")
	}
	check(runLine(t, "cluster list"), 1, "does not accept the token in "+h.config)
	check(runLine(t, "cluster list --config", filepath.Join(t.TempDir(), "none")), 2, "start slipway-worker, or give --config")
	check(runLine(t, "cluster list --config", writeFile(t, "bad", "token: *hunter2")), 2, "is not a hub config")
	check(runLine(t, "cluster list --config", writeFile(t, "unpinned", "token: admin\naddress: "+h.server.URL)), 1, "give --ca-file")
	check(runLine(t, "cluster list --ca-file", h.config), 2, "holds no certificate")
	h.server.Close()
	check(runLine(t, "rollout watch shop/7"), 1, "connection refused; start slipway-worker")
}

func TestTextFromTheHubCannotSteerTheTerminal(t *testing.T) {
	const hostile = "a\x1b]0;title\a\r\u009b\u202eb"
	release := wire.ReleaseStatus{Bundle: "web", State: wire.StateFailed, Message: hostile, Objects: []wire.ObjectStatus{{Details: []string{hostile}}}}
	newFakeHub(t).on(api.GetStatus, api.Status{
		Sources: []api.Source{{Name: "shop", Latest: &api.Rollout{Step: hostile}}},
		Clusters: []api.ClusterStatus{{
			Cluster:  api.Cluster{Name: "eu", State: api.ClusterOnline, Labels: map[string]string{hostile: hostile}},
			Releases: []api.ReleaseStatus{{Source: "shop", ReleaseStatus: release}},
		}},
	})
	for _, line := range []string{"status", "status eu", "status eu web", "status -o json"} {
		got := runLine(t, line)
		assert.Contains(t, got.stdout, "a]0;titleb", line)
		assert.False(t, strings.ContainsAny(got.stdout, "\x1b\a\r\u009b\u202e"), line)
	}
}

func TestCompletion(t *testing.T) {
	h := newFakeHub(t)
	h.on(api.ListClusters, []api.Cluster{{Name: "eu-1"}, {Name: "us-1"}})
	h.on(api.ListSources, []api.Source{{Name: "shop"}})
	h.on(api.ListRollouts, []api.Rollout{{Source: "shop", Number: 7, State: api.RolloutFailed}})
	h.on(api.GetStatus, api.Status{Clusters: []api.ClusterStatus{{Releases: []api.ReleaseStatus{{ReleaseStatus: wire.ReleaseStatus{Bundle: "web"}}}}}})
	for line, want := range map[string]string{
		"cluster pause e":      "eu-1\n",
		"cluster pause eu-1 e": "",
		"deploy . --cluster u": "us-1\n",
		"source sync s":        "shop\n",
		"rollout undo s":       "shop/7\tFailed\n",
		"status eu-1 w":        "web\n",
	} {
		assert.Equal(t, want+":4\n", runLine(t, "__complete "+line).stdout, line)
	}
	assert.Equal(t, "shop\n:0\n", runLine(t, "__complete plan s").stdout, "a source, or else a folder")
}
