package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// joinWithControllers adds a cluster that has a real controller manager.
func joinWithControllers(t *testing.T, fleet *harness.Fleet, name string) *harness.Member {
	t.Helper()
	group, err := cluster.Start(t.Context(), 1, cluster.WithControllerManager())
	require.NoError(t, err)
	t.Cleanup(group.Stop)
	m := fleet.NewMember(group.Clusters[0], name, fleet.JoinToken(name))
	m.Start()
	return m
}

func workloadOf(kind, name, image, spec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %[1]s, metadata: {name: %[2]s}, spec: {%[4]s selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {tolerations: [{operator: Exists}], containers: [{name: app, image: %[3]q}]}}}}`, kind, name, image, spec)
}

func podsOfApp(t *testing.T, m *harness.Member, app string) []corev1.Pod {
	t.Helper()
	pods, err := m.Client.CoreV1().Pods(harness.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	require.NoError(t, err)
	return pods.Items
}

func TestHealthOfJobsThatExpire(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := joinWithControllers(t, fleet, "edge")
	push := func(s staged, lines ...string) {
		s.push(dependent(s.name, "one"), rawBundle(s.name, fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s},
  spec: {backoffLimit: 0, ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: job, image: "app:1"}]}}}}`, s.name), lines...))
	}
	awaitExpiry := func(s staged) {
		s.Await(s.name+" has expired", func() bool {
			_, err := edge.Client.BatchV1().Jobs(harness.Namespace).Get(t.Context(), s.name, metav1.GetOptions{})
			return apierrors.IsNotFound(err)
		})
	}
	forgetEvents := func() { edge.Kubectl("delete", "events", "--all", "-n", harness.Namespace) }
	// restart returns once the new agent has judged all that it runs.
	restarts := 0
	restart := func(t *testing.T, meanwhile func()) {
		require.NoError(t, edge.Agent.Stop())
		meanwhile()
		edge.Start()
		restarts++
		probe := newStaged(t, fleet, fmt.Sprintf("probe-%d", restarts))
		probe.say("back")
		probe.deploy(0, "")
	}
	const waitForJobs = "helm: {waitForJobs: true}"

	t.Run("one that failed stays failed until it runs again", func(t *testing.T) {
		s := newStaged(t, fleet, "failing")
		mend := edge.Break(harness.Namespace, s.name)
		push(s, waitForJobs, "correctDrift: {enabled: true}")
		s.deploy(1, "")
		awaitExpiry(s)
		mend()
		awaitHeld(s, edge, "it failed, and has since been deleted", "")
		restart(t, forgetEvents)
		awaitHeld(s, edge, "it failed, and has since been deleted", "")

		push(s, waitForJobs, "forceSyncGeneration: 1")
		s.deploy(0, "")
		assert.Equal(t, "one", edge.Message("failing-user"))
		awaitExpiry(s)
		restart(t, forgetEvents)
		assert.Equal(t, wire.StateReady, edge.Reported(s.name).State)
		assert.NotContains(t, edge.ConfigMap("slipway-system", "slipway-agent-ledger").Data["ledger.json"], "runs")
	})

	for name, option := range map[string]string{"timed": "timeoutSeconds: 60", "atomic": "atomic: true"} {
		t.Run("one that fails Helm's wait runs again only when asked, with "+option, func(t *testing.T) {
			s := newStaged(t, fleet, name)
			mend := edge.Break(harness.Namespace, s.name)
			push(s, "helm: {waitForJobs: true, "+option+"}")
			rollout := s.deploy(1, "")
			awaitExpiry(s)
			mend()
			restart(t, forgetEvents)
			awaitHeld(s, edge, "failed while Helm waited for it", "")
			assert.Zero(t, edge.Deployed(harness.Namespace)[s.name])

			s.exits(0, "rollout", "retry", rollout)
			assert.Equal(t, "one", edge.Message(name+"-user"))
		})
	}

	for name, options := range map[string]string{"deployed": waitForJobs, "waiting": "helm: {waitForJobs: true, timeoutSeconds: 200}"} {
		t.Run("one that ends and expires while the agent is down, "+name, func(t *testing.T) {
			good, bad := newStaged(t, fleet, name+"-good"), newStaged(t, fleet, name+"-bad")
			finish := edge.Hold(harness.Namespace, good.name)
			edge.Hold(harness.Namespace, bad.name)
			var rollout string
			for _, s := range []staged{good, bad} {
				push(s, options)
				rollout = s.start("")
				awaitHeld(s, edge, "has not completed", "")
			}
			restart(t, func() {
				finish()
				edge.Break(harness.Namespace, bad.name)
				awaitExpiry(good)
				awaitExpiry(bad)
				forgetEvents()
			})
			edge.AwaitAppMessage(good.name+"-user", "one")
			if name == "deployed" {
				awaitHeld(bad, edge, "it failed, and has since been deleted", "")
				return
			}
			// The rollout that was waiting delivers again, and that must not run the Job once more.
			bad.watch(1, rollout)
			edge.AwaitReported(bad.name, wire.StateFailed, wire.ReasonUnhealthy)
			assert.Empty(t, edge.Message(bad.name+"-user"))
			assert.Len(t, slices.DeleteFunc(edge.Writes(), func(r cluster.Request) bool {
				return r.Verb != "create" || r.Resource != "jobs" || r.Name != bad.name
			}), 1)
		})
	}

	t.Run("with no record, its events tell", func(t *testing.T) {
		s := newStaged(t, fleet, "unrecorded")
		edge.Break(harness.Namespace, s.name)
		push(s, waitForJobs)
		s.deploy(1, "")
		awaitExpiry(s)
		restart(t, func() {
			ledger := edge.ConfigMap("slipway-system", "slipway-agent-ledger")
			ledger.Data["ledger.json"] = strings.Replace(ledger.Data["ledger.json"], `"runs"`, `"lost"`, 1)
			_, err := edge.Client.CoreV1().ConfigMaps(ledger.Namespace).Update(t.Context(), ledger, metav1.UpdateOptions{})
			require.NoError(t, err)
		})
		awaitHeld(s, edge, "it failed, and has since been deleted", "")
	})
}

func TestHealthOfWhatRollsNothingOut(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := joinWithControllers(t, fleet, "edge")

	t.Run("OnDelete workloads and a paused Deployment", func(t *testing.T) {
		edge.Kubectl("create", "-f", fleet.Folder(map[string]string{"node.yaml": "{apiVersion: v1, kind: Node, metadata: {name: only}}"}))
		s := newStaged(t, fleet, "manual")
		push := func(image, paused string) {
			s.push(dependent(s.name, image), rawBundle(s.name, strings.Join([]string{
				workloadOf("DaemonSet", "daemon", image, "updateStrategy: {type: OnDelete},"),
				workloadOf("StatefulSet", "stateful", image, "updateStrategy: {type: OnDelete},"),
				workloadOf("Deployment", "paused", image, "paused: "+paused+","),
			}, "\n---\n"), "helm: {timeoutSeconds: 100}"))
		}
		release := edge.Hold(harness.Namespace, "stateful")
		push("one", "false")
		rollout := s.start("")
		awaitHeld(s, edge, "StatefulSet apps/stateful: 0 of 1 pods are ready", "")
		release()
		s.watch(0, rollout)

		push("two", "true")
		s.deploy(0, "")
		assert.Equal(t, "two", edge.Message("manual-user"))
		for _, app := range []string{"daemon", "stateful", "paused"} {
			pods := podsOfApp(t, edge, app)
			require.Len(t, pods, 1, app)
			assert.Equal(t, "one", pods[0].Spec.Containers[0].Image, app)
		}
	})

	t.Run("a claim that waits for its first consumer", func(t *testing.T) {
		s := newStaged(t, fleet, "claimed")
		s.push(dependent(s.name, "one"), rawBundle(s.name, `
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: late}, provisioner: health.test/disk, volumeBindingMode: WaitForFirstConsumer}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: spare},
  spec: {storageClassName: late, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, "helm: {timeoutSeconds: 100}"))
		s.deploy(0, "")
		assert.Equal(t, "Pending", edge.Kubectl("get", "pvc", "spare", "-n", harness.Namespace, "-o", "jsonpath={.status.phase}"))

		edge.Kubectl("annotate", "pvc", "spare", "-n", harness.Namespace, "volume.kubernetes.io/selected-node=only")
		awaitHeld(s, edge, "not Bound", "one")
	})

	t.Run("a claim whose class comes later", func(t *testing.T) {
		s := newStaged(t, fleet, "early")
		s.push(dependent(s.name, "one"), rawBundle(s.name, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: early},
  spec: {storageClassName: later, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`))
		s.start("")
		awaitHeld(s, edge, "its StorageClass cannot be read", "")
		edge.Kubectl("create", "-f", fleet.Folder(remotes.Files{"class.yaml": `{apiVersion: storage.k8s.io/v1, kind: StorageClass,
  metadata: {name: later}, provisioner: health.test/disk, volumeBindingMode: WaitForFirstConsumer}`}))
		edge.AwaitAppMessage("early-user", "one")
	})
}

func TestHealthDuringASoak(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary := joinWithControllers(t, fleet, "canary")
	prod := fleet.Join("prod")
	// soaking upgrades a Deployment, and returns the rollout once the canary soaks.
	soaking := func(s staged, lines ...string) string {
		s.push(rawBundle(s.name, workloadOf("Deployment", s.name, "one", ""), lines...))
		s.deploy(0, "")
		s.push(rawBundle(s.name, workloadOf("Deployment", s.name, "two", ""), lines...))
		rollout := s.start(canaryWith("soak: 1h") + undoOnFailure)
		s.awaitStep(rollout, "soaking wave canary")
		return rollout
	}
	imageOn := func(m *harness.Member, s staged) string {
		return m.Deployment(harness.Namespace, s.name).Spec.Template.Spec.Containers[0].Image
	}
	awaitRecovering := func(s staged) {
		s.Await(s.name+" is recovering", func() bool { return canary.Reported(s.name).Recovering })
	}
	awaitUndone := func(s staged, rollout string, mend func()) api.Rollout {
		failed := s.awaitEnd(rollout)
		mend()
		assert.Equal(s.t, api.RolloutFailed, failed.State)
		s.Await("the canary has gone back", func() bool { return imageOn(canary, s) == "one" })
		assert.Equal(s.t, "one", imageOn(prod, s))
		return failed
	}

	t.Run("a scale-up, a replaced pod and a drain pass", func(t *testing.T) {
		s := newStaged(t, fleet, "lively")
		rollout := soaking(s)
		scale := func(replicas string) {
			canary.Kubectl("scale", "deployment", s.name, "-n", harness.Namespace, "--replicas", replicas)
		}
		for _, disrupt := range []func(){
			func() { canary.Kubectl("delete", "pod", podsOfApp(t, canary, s.name)[0].Name, "-n", harness.Namespace) },
			func() { scale("2") },
			func() {
				// A drain takes the agent along.
				require.NoError(t, canary.Agent.Stop())
				canary.Kubectl("delete", "pods", "-l", "app="+s.name, "-n", harness.Namespace)
				canary.Start()
			},
		} {
			release := canary.Hold(harness.Namespace, s.name)
			disrupt()
			awaitRecovering(s)
			release()
			canary.AwaitReported(s.name, wire.StateReady, "")
		}

		// The gate waits for a scale-up that is under way when the soak ends.
		release := canary.Hold(harness.Namespace, s.name)
		scale("3")
		awaitRecovering(s)
		s.Must("rollout", "approve", rollout, "--override", "soak", "--reason", "long enough")
		s.Await("the gate is being judged", func() bool {
			activities := s.History(s.RolloutID(rollout), "").Activities()
			return activities[len(activities)-1].Type == string(flow.JudgeHealth)
		})
		assert.Equal(t, "one", imageOn(prod, s))
		release()
		s.watch(0, rollout)
		assert.Equal(t, []string{"two", "two"}, []string{imageOn(canary, s), imageOn(prod, s)})
	})

	t.Run("a crash loop fails it before any grace ends", func(t *testing.T) {
		s := newStaged(t, fleet, "crashing")
		rollout := soaking(s, "helm: {timeoutSeconds: 3600}")
		failed := awaitUndone(s, rollout, canary.Break(harness.Namespace, s.name))
		require.Len(t, failed.Causes, 1)
		assert.Contains(t, failed.Causes[0].Message, "CrashLoopBackOff")
	})

	t.Run("an outage that lasts fails it", func(t *testing.T) {
		s := newStaged(t, fleet, "absent")
		rollout := soaking(s)
		release := canary.Hold(harness.Namespace, s.name)
		awaitRecovering(s)
		awaitUndone(s, rollout, release)
	})
}
