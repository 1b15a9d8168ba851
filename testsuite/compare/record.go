package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/slipway-cd/slipway/testsuite/compare/internal/verdict"
)

// record is the part of a Helm revision that is compared.
type record struct {
	Chart struct {
		Metadata struct{ Name, Version string }
	}
	Manifest string
}

// readRelease puts Helm's history of the release in the state.
func (t *trial) readRelease(ctx context.Context, l *lane, state *verdict.State) error {
	list, err := l.Client.CoreV1().Secrets(t.in.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,name=" + t.in.Name})
	if err != nil {
		return fmt.Errorf("list the release's revisions: %w", err)
	}
	if len(list.Items) == 0 {
		return nil
	}
	slices.SortFunc(list.Items, func(a, b corev1.Secret) int { return cmp.Compare(revisionOf(a), revisionOf(b)) })
	var history []string
	for _, secret := range list.Items {
		history = append(history, fmt.Sprintf("%d:%s", revisionOf(secret), secret.Labels["status"]))
	}

	secret := list.Items[len(list.Items)-1]
	newest, err := decodeRecord(secret)
	if err != nil {
		return fmt.Errorf("decode %s: %w", secret.Name, err)
	}
	state.Objects[verdict.Release] = verdict.Fields{
		verdict.FieldHistory: strings.Join(history, " "),
		"chart":              newest.Chart.Metadata.Name + " " + newest.Chart.Metadata.Version,
	}
	if l == t.lab.slipway {
		return nil // Only a referee's manifest is evidence.
	}
	state.Manifest, err = t.parseManifest(newest.Manifest)
	if err != nil {
		return fmt.Errorf("read the manifest of %s: %w", secret.Name, err)
	}
	return nil
}

func revisionOf(secret corev1.Secret) int {
	number, _ := strconv.Atoi(secret.Labels["version"]) // A bad label shows as revision 0.
	return number
}

func decodeRecord(secret corev1.Secret) (record, error) {
	var r record
	text, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])))
	if err != nil {
		return r, err
	}
	err = json.NewDecoder(text).Decode(&r)
	return r, err
}

func (t *trial) parseManifest(manifest string) (map[verdict.Key]verdict.Fields, error) {
	objects := map[verdict.Key]verdict.Fields{}
	documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest))
	for {
		var document map[string]any
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err != nil {
			return nil, err
		}
		items, isList := document["items"].([]any)
		if !isList {
			items = []any{document}
		}
		for _, item := range items {
			if object, _ := item.(map[string]any); len(object) > 0 {
				objects[t.renderedKey(object)] = verdict.Flatten(object)
			}
		}
	}
}

// renderedKey returns the key under which a manifest's object lives in the cluster.
func (t *trial) renderedKey(object map[string]any) verdict.Key {
	key := keyOf(&unstructured.Unstructured{Object: object})
	clusterScoped := key
	clusterScoped.Namespace = ""
	if _, ok := t.written[clusterScoped]; ok {
		return clusterScoped
	}
	key.Namespace = cmp.Or(key.Namespace, t.in.Namespace)
	return key
}
