package applyfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// document is an object as a file has it.
type document struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   metadata          `json:"metadata"`
	Spec       any               `json:"spec,omitempty"`
	Data       map[string]string `json:"data,omitempty"`
	BinaryData map[string][]byte `json:"binaryData,omitempty"`
	// Top, if set, has fields that stand beside metadata, as those of Fleet's policies do.
	Top any `json:"-"`
}

// MarshalJSON adds the fields of Top to the document's own.
func (d document) MarshalJSON() ([]byte, error) {
	type plain document
	own, err := json.Marshal(plain(d))
	if err != nil || d.Top == nil {
		return own, err
	}
	top, err := json.Marshal(d.Top)
	if err != nil || string(top) == "{}" {
		return own, err
	}
	return slices.Concat(own[:len(own)-1], []byte(","), top[1:]), nil
}

type metadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// YAML is the reverse of Parse, for all kinds but Secrets and credentials. It escapes control characters.
func YAML(objects []api.Object) ([]byte, error) {
	documents := make([][]byte, len(objects))
	for i, o := range objects {
		var err error
		if documents[i], err = yamlfile.Marshal(documentOf(o)); err != nil {
			return nil, fmt.Errorf("write the %s %s: %w", documentOf(o).Kind, documentOf(o).Metadata.Name, err)
		}
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

// JSON is YAML as one List.
func JSON(objects []api.Object) ([]byte, error) {
	items := make([]document, len(objects))
	for i, o := range objects {
		items[i] = documentOf(o)
	}
	data, err := json.MarshalIndent(map[string]any{"apiVersion": "v1", "kind": "List", "items": items}, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("write the objects: %w", err)
	}
	return append(yamlfile.EscapeJSON(data), '\n'), nil
}

func documentOf(o api.Object) document {
	d := document{APIVersion: fleetVersion, Metadata: metadata{Namespace: o.Workspace}}
	switch {
	case o.Source != nil:
		d.APIVersion, d.Kind, d.Metadata.Name, d.Metadata.Labels = slipwayVersion, "Source", o.Source.Name, o.Source.Labels
		d.Spec = followingSpec{Spec: o.Source.Spec, Follow: &o.Source.Spec.Follow}
	case o.Cluster != nil:
		d.Kind, d.Metadata.Name, d.Metadata.Labels, d.Metadata.Annotations = "Cluster", o.Cluster.Name, o.Cluster.Labels, o.Cluster.Annotations
		d.Spec = struct {
			Paused         bool            `json:"paused,omitempty"`
			TemplateValues json.RawMessage `json:"templateValues,omitempty"`
		}{o.Cluster.Paused, o.Cluster.TemplateValues}
	case o.Group != nil:
		d.Kind, d.Metadata.Name, d.Metadata.Labels = "ClusterGroup", o.Group.Name, o.Group.Labels
		d.Spec = groupSpec{Selector: o.Group.Selector}
	case o.Schedule != nil:
		spec := scheduleSpec{Schedule: o.Schedule.Cron, Duration: o.Schedule.Duration, Location: o.Schedule.Location}
		spec.Targets.Clusters = o.Schedule.Targets
		d.Kind, d.Metadata.Name, d.Spec = "Schedule", o.Schedule.Name, spec
	case o.Policy != nil && o.Policy.Fleet != nil:
		d.Kind, d.Metadata.Name, d.Top = "Policy", o.Policy.Name, o.Policy.Fleet
	case o.Policy != nil && o.Policy.Restriction != nil:
		d.Kind, d.Metadata.Name, d.Top = "GitRepoRestriction", o.Policy.Name, o.Policy.Restriction
	case o.Policy != nil:
		d.APIVersion, d.Kind, d.Metadata.Name, d.Spec = slipwayVersion, "Policy", o.Policy.Name, o.Policy.Spec
	case o.Resource != nil:
		d.APIVersion, d.Kind, d.Metadata.Name = "v1", "ConfigMap", o.Resource.Name
		d.Data, d.BinaryData = map[string]string{}, map[string][]byte{}
		for key, value := range o.Resource.Data {
			if utf8.Valid(value) {
				d.Data[key] = string(value)
			} else {
				d.BinaryData[key] = value
			}
		}
	}
	return d
}
