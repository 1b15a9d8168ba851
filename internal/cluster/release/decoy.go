package release

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// A template can put a secret through any function, so no search finds the result.
// A decoy does: it is the same request with every secret changed. Whatever its
// rendering shares with the real one depends on no secret, and only that may be shown.

// disguises are tried in order, since a chart may refuse a secret of the wrong form.
var disguises = []mask.Disguise{mask.Thorough, mask.Gentle}

var (
	wordPattern = regexp.MustCompile(`\S+`)
	// placePattern finds where Helm says that a template, or a value under a schema, is at fault.
	placePattern = regexp.MustCompile(`templates/[\w./-]+(:\d+){0,2}|at '/[\w./-]*'`)
)

// decoyOf returns req with its secrets disguised: in the values, in the files of the chart and of Kustomize, and in the Secrets that it looks up.
func decoyOf(req manifest.Request, disguise mask.Disguise) manifest.Request {
	secrets := mask.Of(req.Spec.Secrets...)
	// A secret that the values hold may also be an ordinary word of a template, which must stay.
	given := fmt.Sprint(mask.Strings(req.Values), req.Values)
	others := absentFrom(given, req.Spec.Secrets)

	req.Values, _ = mask.ChangeNumbers(disguise.Values(req.Values, secrets), req.SecretValues).(map[string]any)
	if post := req.Content.PostRender; post != nil {
		// A kustomization must still find its files.
		others := absentFrom(fmt.Sprint(given, post.Files.Paths()), req.Spec.Secrets)
		req.Content.PostRender = &assignment.PostRender{Dir: post.Dir, Files: tree.Tree{}}
		for name, data := range post.Files {
			req.Content.PostRender.Files[name] = []byte(others.Replace(string(data), disguise.Text))
		}
	}
	req.Content.Chart = maps.Clone(req.Content.Chart)
	for name, data := range req.Content.Chart {
		switch base := path.Base(name); {
		case base == "values.yaml":
			req.Content.Chart[name] = disguiseValuesFile(data, secrets, disguise)
		case base == "Chart.yaml", base == "requirements.yaml", base == "values.schema.json", path.Ext(name) == ".tgz":
			// These make up the chart, and a change would break it.
		case containsAny("/"+name, "/templates/", "/crds/"):
			req.Content.Chart[name] = []byte(others.Replace(string(data), disguise.Text))
		default:
			req.Content.Chart[name] = []byte(secrets.Replace(string(data), disguise.Text))
		}
	}
	req.FilterSecrets = func(answer []byte) []byte { return disguiseSecrets(answer, disguise) }
	req.Spec.Helm.SkipSchemaValidation = true
	return req
}

func absentFrom(text string, secrets []string) mask.Set {
	return mask.Of(filtered(secrets, func(secret string) bool { return !mask.Of(secret).In(text) })...)
}

// disguiseValuesFile decodes the file, since YAML may have folded or escaped a secret.
func disguiseValuesFile(data []byte, secrets mask.Set, disguise mask.Disguise) []byte {
	parsed, err := values.Parse(data)
	if err != nil {
		return []byte(secrets.Replace(string(data), disguise.Text))
	}
	changed, _ := json.Marshal(disguise.Values(parsed, secrets)) //nolint:errchkjson // It was decoded from JSON.
	return changed
}

// disguiseSecrets changes the data of the Secret, or the list of them, that the API server answered with.
func disguiseSecrets(answer []byte, disguise mask.Disguise) []byte {
	var object map[string]any
	if json.Unmarshal(answer, &object) != nil {
		return nil
	}
	items, _ := object["items"].([]any)
	for _, item := range append(slices.Clip(items), object) {
		secret, _ := item.(map[string]any)
		// kubectl repeats the data there.
		unstructured.RemoveNestedField(secret, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
		data, _ := secret["data"].(map[string]any)
		for key, encoded := range data {
			plain, _ := base64.StdEncoding.DecodeString(fmt.Sprint(encoded))
			data[key] = []byte(disguise.Text(string(plain)))
		}
	}
	changed, _ := json.Marshal(object) //nolint:errchkjson // It was decoded from JSON.
	return changed
}

// complaints renders a request, and returns all that is said against it.
func complaints(ctx context.Context, renderer *manifest.Renderer, req manifest.Request) string {
	rendered, err := renderer.Render(ctx, req)
	if err == nil {
		_, err = manifest.Parse(rendered.Manifest + rendered.HookManifest())
	}
	if err != nil {
		return err.Error()
	}
	return strings.Join(rendered.Departures, "\n")
}

// publicPart returns a complaint about req, less the words that no decoy draws too.
func publicPart(ctx context.Context, renderer *manifest.Renderer, req manifest.Request, complaint string) string {
	public := map[string]bool{}
	hide := func(word string) string {
		if public[word] {
			return word
		}
		return mask.Hidden
	}
	for _, disguise := range disguises {
		decoy := decoyOf(req, disguise)
		// The complaint may be the schema's, or one that the schema would keep a decoy from reaching.
		decoy.Spec.Helm.SkipSchemaValidation = req.Spec.Helm.SkipSchemaValidation || disguise == mask.Gentle
		for _, word := range wordPattern.FindAllString(complaints(ctx, renderer, decoy), -1) {
			public[word] = true
		}
		if wordPattern.ReplaceAllStringFunc(complaint, hide) == complaint {
			return complaint
		}
	}
	shown, place := wordPattern.ReplaceAllStringFunc(complaint, hide), placePattern.FindString(complaint)
	if len(public) > 0 && strings.Contains(shown, place) {
		return shown
	}
	if place != "" {
		place += ": "
	}
	return place + "the chart fails only with the real secrets, so its message is hidden: look for one that it refuses, or that needs quote"
}
