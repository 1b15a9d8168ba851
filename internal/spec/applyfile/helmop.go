package applyfile

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// helmOpSpec is a fleet.yaml, and how to reach its chart.
type helmOpSpec struct {
	bundle.Config
	HelmSecretName        string            `json:"helmSecretName"`
	InsecureSkipTLSVerify bool              `json:"insecureSkipTLSVerify"`
	PollingInterval       duration.Duration `json:"pollingInterval"`
}

func readHelmOp(e *entry) api.Object {
	var o withSpec[helmOpSpec]
	e.decode(&o, nil)
	config := o.Spec.Config
	if config.Helm.Repo == "" && config.Helm.Chart == "" && !e.failed() {
		e.fail("spec.helm", "names no chart", "give repo and chart, an oci:// repo, or the URL of a .tgz as chart")
	}
	spec := source.Spec{
		Follow:                true,
		DisablePolling:        true,
		Paused:                config.Paused,
		DeleteNamespace:       config.DeleteNamespace != nil && *config.DeleteNamespace,
		HelmSecretName:        o.Spec.HelmSecretName,
		InsecureSkipTLSVerify: o.Spec.InsecureSkipTLSVerify,
	}
	config.Paused, config.DeleteNamespace = false, nil
	if _, err := semver.StrictNewVersion(strings.TrimPrefix(config.Helm.Version, "v")); err != nil && o.Spec.PollingInterval != 0 {
		spec.DisablePolling, spec.PollingInterval = false, o.Spec.PollingInterval
	}

	// A target both selects clusters and customizes them, so it stays in the config too.
	e.dropValuesFiles("spec", &config.Helm)
	for i, t := range config.Targets {
		spec.Targets = append(spec.Targets, t.Target)
		e.dropValuesFiles(fmt.Sprintf("spec.targets[%d]", i), &config.Targets[i].Helm)
	}
	if spec.HelmSecretName != "" {
		spec.HelmRepoURLRegex = config.ChartServers()
	}
	var err error
	if spec.Chart, err = json.Marshal(config); err != nil {
		e.fail("spec", err.Error(), "")
	}
	return e.source(o.header, spec)
}

func (e *entry) dropValuesFiles(path string, helm *bundle.Helm) {
	if len(helm.ValuesFiles) > 0 {
		e.warn(path+".helm.valuesFiles", "is not acted on, because a HelmOp has no files", "put the values under helm.values")
		helm.ValuesFiles = nil
	}
}
