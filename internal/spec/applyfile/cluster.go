package applyfile

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

const (
	joinInstead  = "a cluster joins with the token from 'slipway cluster token'"
	agentInstead = "set it where slipway-agent is installed"
)

var unusedInCluster = map[string]string{
	"spec.clientID":                     joinInstead,
	"spec.kubeConfigSecret":             joinInstead,
	"spec.kubeConfigSecretNamespace":    joinInstead,
	"spec.redeployAgentGeneration":      "the hub does not deploy agents",
	"spec.agentNamespace":               agentInstead,
	"spec.privateRepoURL":               agentInstead,
	"spec.hostNetwork":                  agentInstead,
	"spec.agentEnvVars":                 agentInstead,
	"spec.agentTolerations":             agentInstead,
	"spec.agentAffinity":                agentInstead,
	"spec.agentResources":               agentInstead,
	"spec.agentSchedulingCustomization": agentInstead,
	"spec.agentPullSecrets":             agentInstead,
}

func readCluster(e *entry) api.Object {
	var o withSpec[struct {
		Paused         bool                       `json:"paused"`
		TemplateValues map[string]json.RawMessage `json:"templateValues"`
	}]
	e.decode(&o, unusedInCluster)
	delete(o.Metadata.Annotations, "kubectl.kubernetes.io/last-applied-configuration")
	cluster := &api.ClusterSpec{Name: e.name, Labels: o.Metadata.Labels, Annotations: o.Metadata.Annotations, Paused: o.Spec.Paused}
	if len(o.Spec.TemplateValues) > 0 {
		var err error
		if cluster.TemplateValues, err = json.Marshal(o.Spec.TemplateValues); err != nil {
			e.fail("spec.templateValues", err.Error(), "")
		}
	}
	return api.Object{Cluster: cluster}
}

type groupSpec struct {
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

func readGroup(e *entry) api.Object {
	var o withSpec[groupSpec]
	e.decode(&o, nil)
	e.validate(func(string) string { return "spec.selector" }, target.Criteria{ClusterSelector: o.Spec.Selector}.Validate())
	return api.Object{Group: &target.Group{Name: e.name, Labels: o.Metadata.Labels, Selector: o.Spec.Selector}}
}

type scheduleSpec struct {
	Schedule string            `json:"schedule"`
	Duration duration.Duration `json:"duration"`
	Location string            `json:"location,omitempty"`
	Targets  struct {
		Clusters []target.Target `json:"clusters,omitempty"`
	} `json:"targets"`
}

func readSchedule(e *entry) api.Object {
	var o withSpec[scheduleSpec]
	e.decode(&o, nil)
	schedule := &window.Schedule{Name: e.name, Cron: o.Spec.Schedule, Duration: o.Spec.Duration, Location: o.Spec.Location, Targets: o.Spec.Targets.Clusters}
	if schedule.Location == "" || strings.EqualFold(schedule.Location, "Local") {
		schedule.Location = ""
		e.warn("spec.location", "is read as UTC, where Fleet uses its controller's time zone", "name a zone, like Europe/Berlin")
	}
	e.validate(inSpec, schedule.Validate())
	return api.Object{Schedule: schedule}
}
