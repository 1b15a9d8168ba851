package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/pki"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// ageCluster moves the times that the hub has stored of a cluster's agent into the past.
// If it was off for that long, so does its last check-in.
func ageCluster(t *testing.T, fleet *harness.Fleet, name string, days int, off bool) {
	t.Helper()
	key, err := os.ReadFile(filepath.Join(fleet.Hub.Data, "hub.key"))
	require.NoError(t, err)
	keys, err := seal.Parse(string(key))
	require.NoError(t, err)
	db, err := store.Open(t.Context(), filepath.Join(fleet.Hub.Data, "slipway.db"), keys)
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, db.Update(t.Context(), func(tx *store.Tx) error {
		c, err := tx.Cluster(t.Context(), fleet.Workspace, name)
		if err != nil {
			return err
		}
		for _, at := range []*time.Time{&c.CredentialIssued, &c.JoinIssued, &c.JoinExpires} {
			*at = at.AddDate(0, 0, -days)
		}
		if off {
			c.LastSeen = c.LastSeen.AddDate(0, 0, -days)
		}
		return tx.PutCluster(t.Context(), c)
	}))
}

// copyCredential returns a test of whether the hub takes what is now in an agent's Secret.
func copyCredential(t *testing.T, m *harness.Member) (works func() bool) {
	t.Helper()
	secret, err := m.Client.CoreV1().Secrets("slipway-system").Get(t.Context(), "slipway-agent-credential", metav1.GetOptions{})
	require.NoError(t, err)
	var ring struct {
		Joined struct{ Hub, CA, Bearer string }
	}
	require.NoError(t, json.Unmarshal(secret.Data["keyring.json"], &ring))
	client, err := transport.New(ring.Joined.Hub, ring.Joined.Bearer, transport.Trust{Pin: digest.Digest(ring.Joined.CA)})
	require.NoError(t, err)
	return func() bool {
		_, err := client.Do(t.Context(), http.MethodGet, wire.PathBlobs+"none", nil)
		require.Contains(t, []int{http.StatusNotFound, http.StatusUnauthorized}, transport.StatusOf(err), err)
		return transport.StatusOf(err) == http.StatusNotFound
	}
}

func TestACredentialRenewsItself(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.NewWithOwnHub(t))
	edge := s.Join("edge")
	awaitRenewals := func(n int) {
		s.Await("the agent renews", func() bool { return edge.TimesLogged("renewed the credential") == n })
	}
	first := copyCredential(t, edge)
	require.True(t, first())

	s.commit(s.workload("web", "one"))
	release := edge.Hold(harness.Namespace, "web")
	wait := s.Begin("deploy", s.repo.URL, "--name", "site", "--all")
	s.Await("web is installed", func() bool { return edge.Message("web") == "one" })
	ageCluster(t, s.Fleet, "edge", 31, false)
	awaitRenewals(1)
	assert.False(t, first())
	release()
	result := wait()
	require.Zero(t, result.Code, result)
	var attempts []int32
	for _, event := range s.History(s.RolloutID("site/1"), "") {
		if started := event.GetActivityTaskStartedEventAttributes(); strings.HasPrefix(started.GetIdentity(), "agent/") {
			attempts = append(attempts, started.GetAttempt())
		}
	}
	assert.Equal(t, []int32{1, 1}, attempts, "staging and applying each ran once")

	require.NoError(t, edge.Agent.Stop())
	s.AwaitState("edge", api.ClusterOffline)
	second := copyCredential(t, edge)
	ageCluster(t, s.Fleet, "edge", 180, true)
	assert.Contains(t, s.Must("cluster", "list").Stdout, "180d ago")
	s.commit(s.workload("web", "two"))
	edge.Rejoin(edge.Token)
	s.deploy(0)
	s.awaitMessage(edge, "web", "two")
	awaitRenewals(2)
	assert.False(t, second())
}

// browse returns the certificate that a client which is not Slipway's is shown, if it trusts it.
func browse(t *testing.T, worker *local.Hub, cas []byte) ([]byte, error) {
	t.Helper()
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(cas))
	conn, err := (&tls.Dialer{Config: &tls.Config{RootCAs: roots, NextProtos: []string{"h2", "http/1.1"}}}).DialContext(t.Context(), "tcp", worker.Address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Raw}), nil
}

// Two workers share PostgreSQL, and each has one agent.
func TestTrustChangesOnEveryWorker(t *testing.T) {
	t.Parallel()
	fleet, stack := harness.NewWithWorkers(t, 2)
	s, workers := newPromiseSite(t, fleet), stack.Workers
	edge, sleeper := s.Add("edge"), s.Add("sleeper")
	edge.Start("--hub", workers[0].URL())
	sleeper.Start("--hub", workers[1].URL())
	deploy := func(message string) {
		t.Helper()
		s.commit(s.app("web", message))
		s.deploy(0)
		s.awaitMessage(edge, "web", message)
		s.awaitMessage(sleeper, "web", message)
	}

	// The CA rotates while one agent is off.
	require.NoError(t, sleeper.Agent.Stop())
	unspent := newBareMachine(t, s.JoinToken("unspent"), "")
	tokenName, _ := enrolmentToken(fleet)
	oldCA := []byte(stack.Must("ca", "show"))
	stack.Must("ca", "rotate")
	s.Await("the agent that runs has the new CA", func() bool { return !strings.Contains(stack.Must("ca", "status"), "/edge") })
	retire := exec.CommandContext(t.Context(), workers[0].Path, "ca", "retire")
	retire.Env = local.Environment(append(workers[0].Env, "SLIPWAY_DATA="+t.TempDir())...)
	refusal, err := retire.CombinedOutput()
	require.Error(t, err)
	assert.Regexp(t, `agent +\S+/sleeper .*\n +join token +\S+/unspent .*\n +enrolment token +`+tokenName, string(refusal))

	// The CLI's config still has the old CA.
	_, err = unspent.ask(t.Context())
	require.NoError(t, err)
	s.Must("cluster", "remove", "unspent")
	enrolment := s.Must("token", "rotate", tokenName, "--overlap", "0").Stdout
	sleeper.Start()
	s.Await("nothing needs the old CA", func() bool { return strings.Contains(stack.Must("ca", "status", "-o", "json"), `"dependents":[]`) })
	for _, w := range workers {
		_, err = browse(t, w, oldCA)
		require.NoError(t, err)
	}

	stack.Must("ca", "retire")
	for _, w := range workers {
		s.Await("the worker drops the old CA", func() bool { _, err := browse(t, w, oldCA); return err != nil })
	}
	assert.Contains(t, s.Run("cluster", "list").Stderr, "if the CA was retired")
	// One worker wrote an admin.yaml, which has followed.
	var followed api.Config
	for _, w := range workers {
		if text, err := os.ReadFile(w.Config()); err == nil {
			require.NoError(t, yaml.Unmarshal(text, &followed))
		}
	}
	followed.Address = s.Hub.URL()
	config, err := yaml.Marshal(followed)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(s.Hub.Config(), config, 0o600))
	require.NoError(t, sleeper.Agent.Stop())
	sleeper.Rejoin(sleeper.Token)
	deploy("rotated")

	// The operator brings a certificate. No agent and no CLI is told of its private CA.
	private, err := pki.NewAuthority("private")
	require.NoError(t, err)
	first, err := private.Server()
	require.NoError(t, err)
	second, err := private.Server()
	require.NoError(t, err)
	mount := filepath.Join(t.TempDir(), "current")
	mountPair(t, mount, first)
	shown := func(w *local.Hub) string {
		cert, err := browse(t, w, private.Cert)
		require.NoError(t, err)
		return string(cert)
	}
	for _, w := range workers {
		require.NoError(t, w.Stop())
		w.Args = append(w.Args, "--tls-cert-file", filepath.Join(mount, "tls.crt"), "--tls-key-file", filepath.Join(mount, "tls.key"))
		require.NoError(t, w.Start(t.Context()))
		assert.Equal(t, string(first.Cert), shown(w))
	}
	deploy("own certificate")
	_, err = newBareMachine(t, enrolment, "newcomer").ask(t.Context())
	require.NoError(t, err)
	s.Must("cluster", "remove", "newcomer")

	mountPair(t, mount, pki.Pair{Cert: second.Cert, Key: first.Key})
	s.Await("the mismatch is logged", func() bool { return strings.Contains(workerLog(t, workers[0]), "keeping the certificate in use") })
	assert.Equal(t, string(first.Cert), shown(workers[0]))
	mountPair(t, mount, second)
	for _, w := range workers {
		s.Await("the worker shows the new certificate", func() bool { return shown(w) == string(second.Cert) })
	}

	// An agent is revoked through the worker that it does not use.
	works := copyCredential(t, edge)
	require.True(t, works())
	stack.Through(workers[1]).Must("cluster", "revoke", "edge")
	assert.False(t, works())
	s.commit(s.app("web", "revoked"))
	assert.Equal(t, []string{"edge"}, s.deploy(0).Offline)
	assert.Equal(t, "own certificate", edge.Message("web"))
	require.NoError(t, edge.Agent.Stop())
	edge.Rejoin(s.Must("cluster", "token", "edge").Stdout)
	s.awaitMessage(edge, "web", "revoked")
}

// mountPair changes a certificate's files as the kubelet does a mounted Secret's.
func mountPair(t *testing.T, mount string, pair pki.Pair) {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tls.crt"), pair.Cert, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tls.key"), pair.Key, 0o600))
	require.NoError(t, os.Symlink(dir, mount+".new"))
	require.NoError(t, os.Rename(mount+".new", mount))
}
