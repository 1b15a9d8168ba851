package health_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/cluster/health"
	"github.com/slipway-cd/slipway/internal/cluster/health/rule"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

const (
	healthy     = health.Healthy
	progressing = health.Progressing
	failed      = health.Failed
)

// conditions writes "Ready=True Synced=False/Reason@3" as a status field, where 3 is the observed generation.
func conditions(list string) string {
	var entries []string
	for entry := range strings.FieldsSeq(list) {
		entry, generation, _ := strings.Cut(entry, "@")
		entry, reason, _ := strings.Cut(entry, "/")
		name, status, _ := strings.Cut(entry, "=")
		entries = append(entries, "{type: "+name+", status: '"+status+"', reason: '"+reason+"', observedGeneration: "+generation+" }")
	}
	return "conditions: [" + strings.Join(entries, ", ") + "]"
}

// of is an object of a kind such as x.test/v1/Widget, at generation 2.
func of(kind, fields string) string {
	at := strings.LastIndex(kind, "/")
	return "apiVersion: " + kind[:at] + ", kind: " + kind[at+1:] + ", metadata: {name: a, generation: 2}, " + fields
}

func widget(status string) string { return of("x.test/v1/Widget", "status: {"+status+"}") }

func assertStates(t *testing.T, by health.Decider, cases map[string]health.State) {
	t.Helper()
	for status, want := range cases {
		v := health.Judge(parse(t, widget(status)), health.Options{})
		assert.Equal(t, want, v.State, "%s: %s", status, v.Message)
		assert.NotEmpty(t, v.Message, status)
		if want != healthy {
			assert.Equal(t, by, v.By, status)
		}
	}
}

func TestWhatCannotBeReadIsNotHealthy(t *testing.T) {
	assertStates(t, health.ByShape, map[string]health.State{
		"conditions: fine":    progressing,
		"conditions: [Ready]": progressing,
		"conditions: [{type: Ready, status: {is: true}}]":                 progressing,
		conditions("Ready=True@[2]"):                                      progressing,
		"parents: [{conditions: [{type: Accepted, status: 'False'}, 7]}]": progressing,
		"observedGeneration: [2]":                                         progressing,
		"conditions: {Ready: {status: 'True'}}":                           healthy,
		"conditions: [{type: Ready, status: true}]":                       healthy,
		"conditions: null":                                                healthy,
	})
	for _, object := range []string{
		of("x.test/v1/Widget", "status: [ok]"),
		of("v1/Pod", "status: {phase: Running, containerStatuses: [7]}"),
		of("batch/v1/Job", "status: {conditions: [{type: Complete, status: 1}]}"),
		of("argoproj.io/v1alpha1/Rollout", "status: {phase: Healthy, abort: {}}"),
	} {
		assert.Equal(t, progressing, health.Judge(parse(t, object), health.Options{}).State, object)
	}
}

func TestAnOlderGenerationCountsForNothing(t *testing.T) {
	assertStates(t, health.ByGeneration, map[string]health.State{
		"observedGeneration: 1, " + conditions("Ready=True"):    progressing,
		"observedGeneration: '1', " + conditions("Ready=True"):  progressing,
		"observedGeneration: '1', phase: Failed":                progressing,
		"observedGeneration: '2', " + conditions("Ready=True"):  healthy,
		"observedGeneration: 5f9c, " + conditions("Ready=True"): healthy,
		"observedGeneration: '7781', phase: Running":            healthy,
		"lastObservedGeneration: 1, phase: Ready":               progressing,
		"reconciledGeneration: 2, phase: Ready":                 healthy,
		conditions("Ready=True@1"):                              progressing,
		conditions("Ready=True Synced=True@1"):                  progressing,
		conditions("Stalled=True@1"):                            progressing,
		conditions("Accepted=True@2 Programmed=True@1"):         progressing,
		conditions("Ready=True@2 Stalled=True@1"):               healthy,
		conditions("Available=True@2 Initialized=True@1"):       healthy,
		"parents: [{" + conditions("Accepted=True@1") + "}]":    progressing,
		"parents: [{" + conditions("Accepted=True@2") + "}]":    healthy,
	})
}

func TestConditions(t *testing.T) {
	cases := map[string]health.State{
		"observedGeneration: '2', " + conditions("Ready=False"):   progressing,
		"observedGeneration: 5f9c, " + conditions("Ready=False"):  progressing,
		"conditions: [{type: FetchError, message: no route}]":     progressing,
		"conditions: [{name: Ready, status: 'False'}]":            progressing,
		"conditions: [{reason: Error}]":                           progressing,
		"conditions: [{type: Ready}]":                             progressing,
		"conditions: [{type: Ready, status: false}]":              progressing,
		"listeners: [{" + conditions("ResolvedRefs=False") + "}]": progressing,
		"conditions: [{type: Ready, status: 'True', lastTransitionTime: '2026-01-02T00:00:00Z'}, " +
			"{type: Ready, status: 'False', lastTransitionTime: '2026-01-01T00:00:00Z'}, " +
			"{type: Error, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'}]": healthy,
	}
	for want, lists := range map[health.State][]string{
		failed: {"Stalled=True", "Failed=True", "Ready=False Failed=True"},
		progressing: {
			"Available=False Healthy=False", "Programmed=False", "Ready=Unknown", "Ready=Perhaps", "Completed=False", "Active=False",
			"Ready=True Synced=False", "Ready=True Reconciled=Unknown", "Ready=True Installed=False", "Ready=True Deployed=False",
			"Ready=True Anything=True/Error", "Ready=True Degraded=True", "Ready=True Reconciling=True", "Ready=True BackupFailed=True",
			"NotReady=True", "DNSReady=False", "NoErrors=False", "Progressing=True/Starting", "Progressing=False/DeadlineExceeded",
			"Complete=True/JobFailed", "Updating=True", "Done=False Started=True", "Ready=True DiskPressure=True",
			"Fetch=False/FailedNoCredentials", "Ready=True FailedToBeReady=True", "Progressing=True/WaitingForPodsReady",
		},
		healthy: {
			"Ready=True", "Ready=True BackupSucceeded=False", "Available=True Progressing=True/NewReplicaSetAvailable",
			"Available=True Progressing=False Degraded=False", "Failed=False", "SyncError=False/NoErrors", "NoErrors=True",
			"Updating=False", "Paused=False", "TLSReady=False/Disabled", "Ready=True Warning=True", "Checked=True/NoFailures",
			"Done=True Started=False", "Ready=True FailureDomainsReady=True", "ErrorFree=True", "MetricsReady=False/NotRequired",
			"Available=True Progressing=True/ReconcileFinished",
		},
	} {
		for _, list := range lists {
			cases[conditions(list)] = want
		}
	}
	assertStates(t, health.ByConditions, cases)

	rancher := of("management.cattle.io/v3/Cluster", "status: {"+conditions("Waiting=False")+"}")
	assert.Equal(t, progressing, health.Judge(parse(t, rancher), health.Options{}).State)
}

func TestFields(t *testing.T) {
	cases := map[string]health.State{"phase: Failed": failed, "state: FAILED": failed}
	for _, status := range []string{
		"phase: Pending", "phase: Degraded", "state: ConfigError", "status: IN_PROGRESS", "phase: ScalingUp", "health: red",
		"currentState: Waiting for pods to be ready", "clusterStatus: NotReady", "job: {state: FAILED}", "members: [{status: Unreachable}]",
		"ready: false", "ready: 1/3", "error: {message: no room}", "failureMessage: no room", "replicas: 3, readyReplicas: 2",
		"replicas: 1, unavailableReplicas: 1", "display: {error: true}", "phase: 'Failed: no disk'", "state: 'Error: not configured'",
		"phase: FailedToComplete", "phase: WaitingForJobToComplete", "phase: NotCompleted", "phase: TimedOut", "state: ROLLED_BACK",
		"phase: ImagePullBackOff", "sync: {status: OutOfSync}", "phase: Cancelled", "health: {status: Progressing}",
		"connectionState: {lastState: TRANSIENT_FAILURE}", "applied: false", "valid: false", "failed: true", "ready: NotReady",
		"problems: [no output]", "replicas: 3, ready: 0", "pools: [{replicas: 2, readyReplicas: 1}]",
	} {
		cases[status] = progressing
	}
	for _, status := range []string{
		"phase: Running", "phase: Active", "state: ProvisioningComplete", "phase: ScaledDown", "backupStatus: NotConfigured",
		"phase: Cluster in healthy state", "ready: true", "ready: 3/3", "error: ''", "errors: []", "replicas: 3", "history: [{phase: Failed}]",
		"previousState: Failed", "lastBackup: {state: Failed}, " + conditions("Ready=True"), "url: 'https://failed.test'",
		"state: NoErrors", "failed: 0", "health: {status: Healthy}", "backup: {state: Pending}", "pools: [{replicas: 2}]",
	} {
		cases[status] = healthy
	}
	assertStates(t, health.ByFields, cases)
}

func TestKnownKinds(t *testing.T) {
	const (
		rollout      = "argoproj.io/v1alpha1/Rollout"
		route        = "gateway.networking.k8s.io/v1/HTTPRoute"
		scaled       = "keda.sh/v1alpha1/ScaledObject"
		search       = "elasticsearch.k8s.elastic.co/v1/Elasticsearch"
		subscription = "operators.coreos.com/v1alpha1/Subscription"
		collector    = "opentelemetry.io/v1beta1/OpenTelemetryCollector"
		autoscaler   = "autoscaling/v2/HorizontalPodAutoscaler"
		onDelete     = "spec: {replicas: 2, updateStrategy: {type: OnDelete}}, "
		twoParents   = "spec: {parentRefs: [{name: a}, {name: b}]}, "
		balanced     = "spec: {type: LoadBalancer, clusterIP: 10.0.0.1}, "
		oneReady     = "observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, "
		threeNodes   = "spec: {nodeSets: [{count: 1, podTemplate: {spec: {containers: [{env: [{name: a}]}]}}}, {count: 2}]}, "
	)
	with := func(list string) string { return "status: {" + conditions(list) + "}" }
	parent := func(name, list string) string { return "{parentRef: {name: " + name + "}, " + conditions(list) + "}, " }
	for _, tt := range []struct {
		kind, fields string
		want         health.State
	}{
		{rollout, "status: {phase: Healthy, observedGeneration: '2'}", healthy},
		{rollout, "status: {phase: Degraded, abort: true, observedGeneration: '2'}", failed},
		{rollout, "status: {phase: Degraded, abort: true, observedGeneration: '1'}", progressing},
		{rollout, "status: {phase: Paused, observedGeneration: '2'}", progressing},
		{"flagger.app/v1beta1/Canary", "status: {phase: Initialized, " + conditions("Promoted=True") + "}", healthy},
		{"flagger.app/v1beta1/Canary", "status: {phase: Failed}", failed},
		{"gateway.networking.k8s.io/v1/Gateway", with("Accepted=True"), progressing},
		{"gateway.networking.k8s.io/v1/Gateway", with("Accepted=True Programmed=True"), healthy},
		{route, "status: {parents: [{" + conditions("Accepted=True@2 ResolvedRefs=True@2") + "}]}", healthy},
		{route, "status: {parents: [{" + conditions("Accepted=True@2 ResolvedRefs=False@2") + "}]}", progressing},
		{route, "status: {parents: []}", progressing},
		{route, "spec: {parentRefs: []}", healthy},
		{route, twoParents + "status: {parents: [" + parent("a", "Accepted=True@2") + "]}", progressing},
		{route, twoParents + "status: {parents: [" + parent("a", "Accepted=True@2") + parent("b", "Accepted=True@1") + "]}", progressing},
		{route, twoParents + "status: {parents: [" + parent("a", "Accepted=True@2") + parent("b", "ResolvedRefs=True@2") + "]}", progressing},
		{route, twoParents + "status: {parents: [" + parent("left", "Accepted=False@1") + parent("a", "Accepted=True@2") + parent("b", "Accepted=True@2") + "]}", healthy},
		{"gateway.networking.k8s.io/v1/Gateway", "status: {listeners: [{" + conditions("ResolvedRefs=False") + "}], " + conditions("Accepted=True Programmed=True Ready=True") + "}", progressing},
		{"cilium.io/v2/CiliumLoadBalancerIPPool", "status: {conditions: [{type: cilium.io/IPsAvailable, status: Unknown}]}", healthy},
		{search, "status: {phase: Ready, health: green, " + conditions("Stalled=True") + "}", failed},
		{collector, "status: {scale: {statusReplicas: 0/0}}", progressing},
		{collector, "spec: {replicas: 0}, status: {scale: {statusReplicas: 0/0}}", healthy},
		{collector, "spec: {mode: daemonset}, status: {version: '1'}", healthy},
		{collector, "spec: {mode: daemonset}, status: {version: '1', scale: {statusReplicas: 1/2}}", progressing},
		{"snapshot.storage.k8s.io/v1/VolumeSnapshot", "status: {readyToUse: true, error: {message: lost}}", progressing},
		{"cert-manager.io/v1/Certificate", with("Ready=False/Expired"), progressing},
		{"cert-manager.io/v1/Certificate", with("Ready=True Issuing=True"), healthy},
		{scaled, with("Ready=True Active=False Fallback=False"), healthy},
		{scaled, with("Ready=True Active=True Fallback=True"), progressing},
		{"kafka.strimzi.io/v1beta2/Kafka", with("Warning=True"), progressing},
		{search, threeNodes + "status: {phase: Ready, health: green, availableNodes: 3}", healthy},
		{search, threeNodes + "status: {phase: Ready, health: green, availableNodes: 2}", progressing},
		{search, "status: {phase: Invalid}", failed},
		{"ceph.rook.io/v1/CephCluster", "status: {state: Connected, ceph: {health: HEALTH_OK}}", healthy},
		{"ceph.rook.io/v1/CephCluster", "status: {state: Created, ceph: {health: HEALTH_ERR}}", progressing},
		{"rabbitmq.com/v1beta1/RabbitmqCluster", with("ClusterAvailable=True AllReplicasReady=True NoWarnings=False"), healthy},
		{"rabbitmq.com/v1beta1/RabbitmqCluster", with("ClusterAvailable=True AllReplicasReady=True ReconcileSuccess=False"), progressing},
		{"db.cloud.test/v1/Instance", "spec: {forProvider: {}}, " + with("Synced=True"), progressing},
		{"db.cloud.test/v1/Instance", "spec: {forProvider: {}}, " + with("Synced=True Ready=True"), healthy},
		{"db.cloud.test/v1/Instance", "spec: {forProvider: {}}, " + with("Synced=True Ready=True LastAsyncOperation=False"), progressing},
		{"cluster.x-k8s.io/v1beta1/MachineDeployment", "status: {phase: Running}", healthy},
		{"cluster.x-k8s.io/v1beta1/MachineDeployment", "status: {phase: Failed}", failed},
		{subscription, "status: {state: AtLatestKnown}", healthy},
		{subscription, "status: {state: UpgradePending, " + conditions("InstallPlanPending=True/RequiresApproval") + "}", progressing},
		{subscription, "status: {state: AtLatestKnown, " + conditions("InstallPlanFailed=True") + "}", failed},
		{"acid.zalan.do/v1/postgresql", "status: {PostgresClusterStatus: Running}", healthy},
		{"acid.zalan.do/v1/postgresql", "status: {PostgresClusterStatus: SyncFailed}", progressing},
		{collector, "spec: {mode: sidecar}", healthy},
		{collector, "status: {scale: {statusReplicas: 2/2}}", healthy},
		{collector, "status: {scale: {statusReplicas: 0/2}}", progressing},
		{"snapshot.storage.k8s.io/v1/VolumeSnapshot", "status: {readyToUse: true}", healthy},
		{"apiregistration.k8s.io/v1/APIService", with("Available=False/MissingEndpoints"), progressing},
		{autoscaler, with("AbleToScale=True ScalingActive=False/FailedGetResourceMetric"), progressing},
		{autoscaler, with("AbleToScale=True ScalingActive=False/ScalingDisabled"), healthy},
		{autoscaler, with("AbleToScale=True ScalingActive=True ScalingLimited=True"), healthy},
		{autoscaler, with("AbleToScale=False/FailedGetScale"), progressing},
		{"monitoring.coreos.com/v1/ServiceMonitor", "spec: {}", healthy},

		{"apps/v1/DaemonSet", "spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, desiredNumberScheduled: 2, numberReady: 2}", healthy},
		{"apps/v1/DaemonSet", "spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, desiredNumberScheduled: 2, numberReady: 1}", progressing},
		{"apps/v1/DaemonSet", "spec: {updateStrategy: {type: OnDelete}}, status: {desiredNumberScheduled: 0, numberReady: 0}", progressing},
		{"apps/v1/StatefulSet", onDelete + "status: {observedGeneration: 2, replicas: 2, readyReplicas: 2}", healthy},
		{"apps/v1/StatefulSet", onDelete + "status: {observedGeneration: 2, replicas: 2}", progressing},
		{"apps/v1/Deployment", "spec: {paused: true, replicas: 2}, status: {observedGeneration: 2}", healthy},
		{"v1/ReplicationController", "spec: {replicas: 1}, status: {observedGeneration: 2, replicas: 1}", progressing},
		{"apps/v1/Deployment", "status: {" + oneReady + conditions("Available=True") + "}", healthy},
		{"apps/v1/Deployment", "status: {" + oneReady + conditions("Available=True ReplicaFailure=True") + "}", progressing},
		{"v1/Service", balanced + "status: {loadBalancer: {}}", progressing},
		{"v1/Service", balanced + "status: {loadBalancer: {ingress: [{hostname: a.test}]}}", healthy},
		{"v1/PersistentVolume", "status: {phase: Pending}", healthy},
		{"v1/PersistentVolume", "status: {phase: Failed}", progressing},
		{"policy/v1/PodDisruptionBudget", with("DisruptionAllowed=False/InsufficientPods"), healthy},
	} {
		v := health.Judge(parse(t, of(tt.kind, tt.fields)), health.Options{})
		assert.Equal(t, tt.want, v.State, "%s %s: %s", tt.kind, tt.fields, v.Message)
		assert.NotEqual(t, health.ByShape, v.By, "%s %s: %s", tt.kind, tt.fields, v.Message)
	}
}

func TestAConditionThatTheTableNeedsCanBeIgnored(t *testing.T) {
	options := health.Options{IgnoreConditions: []map[string]string{{"type": "Ready"}, {"type": "ResolvedRefs"}}}
	for _, object := range []string{
		of("cert-manager.io/v1/Certificate", "status: {"+conditions("Ready=False")+"}"),
		of("gateway.networking.k8s.io/v1/HTTPRoute", "status: {parents: [{"+conditions("Accepted=True ResolvedRefs=False")+"}]}"),
	} {
		assert.Equal(t, healthy, health.Judge(parse(t, object), options).State, object)
	}
}

func TestClaims(t *testing.T) {
	options := health.Options{BindsLate: func(class string) (bool, error) {
		if class == "absent" {
			return false, errors.New("not found")
		}
		return class == "late", nil
	}}
	for fields, want := range map[string]health.State{
		"spec: {storageClassName: late}, status: {phase: Pending}":                                                                   healthy,
		"spec: {storageClassName: early}, status: {phase: Bound}":                                                                    healthy,
		"spec: {storageClassName: early}, status: {phase: Pending}":                                                                  progressing,
		"spec: {storageClassName: absent}, status: {phase: Pending}":                                                                 progressing,
		"spec: {storageClassName: late}, status: {phase: Lost}":                                                                      progressing,
		"spec: {storageClassName: late, volumeName: v}, status: {phase: Pending}":                                                    progressing,
		"metadata: {annotations: {volume.kubernetes.io/selected-node: a}}, spec: {storageClassName: late}, status: {phase: Pending}": progressing,
	} {
		assert.Equal(t, want, health.Judge(parse(t, "apiVersion: v1, kind: PersistentVolumeClaim, "+fields), options).State, fields)
	}
}

func ruling(rules ...assignment.HealthRule) health.Options {
	return health.Options{Rules: rule.NewSet(rules)}
}

func TestTheUsersRuleReplacesTheVerdict(t *testing.T) {
	own := ruling(assignment.HealthRule{
		APIVersion: "x.test/v2", Kind: "Widget",
		InProgress: "status.lamp.contains('amber')", Failed: "status.lamp.contains('red')", Current: "status.lamp.contains('green')",
	})
	for status, want := range map[string]health.State{
		"lamp: green, phase: Failed":         healthy,
		"lamp: red green":                    failed,
		"lamp: amber red green":              progressing,
		"lamp: dark":                         progressing,
		"lamp: 3":                            progressing,
		"":                                   progressing,
		"lamp: green, observedGeneration: 1": progressing,
	} {
		assert.Equal(t, want, health.Judge(parse(t, widget(status)), own).State, status)
	}

	broken := parse(t, widget("observedGeneration: 1, conditions: 7"))
	exempt := health.Judge(broken, ruling(assignment.HealthRule{APIVersion: "x.test", Kind: "Widget", Current: "true"}))
	assert.Equal(t, health.Verdict{State: healthy, By: health.ByUser, Message: "the rule's current is true: true"}, exempt)
	assert.Equal(t, progressing, health.Judge(broken, ruling(assignment.HealthRule{APIVersion: "y.test/v1", Kind: "Widget", Current: "true"})).State)
}

func TestAJobIsJudgedByItsEnd(t *testing.T) {
	job := parse(t, of("batch/v1/Job", "spec: {}"))
	waiting, exempt := health.Options{WaitForJobs: true}, ruling(assignment.HealthRule{APIVersion: "batch/v1", Kind: "Job", Current: "true"})
	for _, tt := range []struct {
		end     health.End
		options health.Options
		want    health.State
	}{
		{health.Succeeded, waiting, healthy},
		{health.Unsuccessful, health.Options{}, failed},
		{health.Unsuccessful, exempt, healthy},
		{health.Unsuccessful, ruling(assignment.HealthRule{APIVersion: "batch/v1", Kind: "Job", Current: "!has(status.failed)"}), failed},
		{health.Unsuccessful, health.Options{IgnoreConditions: []map[string]string{{"type": "Failed"}}}, healthy},
		{health.Unfinished, waiting, failed},
		{health.Unfinished, health.Options{}, healthy},
	} {
		state, _ := health.OfGone(job, tt.end, tt.options)
		assert.Equal(t, tt.want, state, tt.end)
	}

	const expiring = "apiVersion: batch/v1, kind: Job, metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}, "
	for list, want := range map[string]health.State{"Complete=True": healthy, "Failed=True": failed, "": progressing} {
		assert.Equal(t, want, health.Judge(parse(t, expiring+"status: {"+conditions(list)+"}"), waiting).State, list)
	}
}
