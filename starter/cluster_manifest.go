package starter

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/starter/internal/agentchart"
)

const formatManifest = "manifest"

// tokenOutput is how to print a join token: alone, as JSON, or in the agent's manifest.
type tokenOutput struct {
	*output

	image, namespace, valuesFile string
}

func tokenOutputFlags(cmd *cobra.Command) *tokenOutput {
	o := &tokenOutput{output: outputFlag(cmd, formatManifest)}
	flags := cmd.Flags()
	flags.StringVar(&o.image, "image", "", "with -o manifest: the agent's `IMAGE`")
	flags.StringVar(&o.namespace, "namespace", "slipway-system", "with -o manifest: the agent's `NAMESPACE`")
	flags.StringVar(&o.valuesFile, "values", "", "with -o manifest: a YAML `FILE` of values for the agent's chart, or - for stdin")
	for _, flag := range manifestFlags {
		variable(cmd, flag, "agent-"+flag)
	}
	completeFlag(cmd, "image", cobra.NoFileCompletions)
	completeFlag(cmd, "namespace", cobra.NoFileCompletions)
	return o
}

var manifestFlags = []string{"image", "namespace", "values"}

// tokenPrinter checks the flags, and returns what prints the token. Call it before
// asking the hub: a token is shown once, and voids the one before.
func (a *app) tokenPrinter(ctx context.Context, o *tokenOutput) (func(api.JoinToken) error, error) {
	if o.format != formatManifest {
		for _, flag := range manifestFlags {
			if a.given[flag] {
				return nil, usagef("--%s is for the agent's manifest: add -o manifest", flag)
			}
		}
		return func(token api.JoinToken) error {
			a.sayf("This token is shown once, and expires on %s.", localTime(token.Expires))
			a.sayf("Start the cluster's agent with: slipway-agent --join TOKEN")
			return a.report(o.output, token, token.Token)
		}, nil
	}

	if faults := validation.IsDNS1123Label(o.namespace); len(faults) > 0 {
		return nil, usagef("--namespace %q is not a namespace's name: use at most 63 of a-z, 0-9 and -", o.namespace)
	}
	values, err := a.agentValues(o)
	if err != nil {
		return nil, err
	}
	if _, err := agentchart.Manifest(ctx, o.namespace, wire.JoinToken{}.Encode(), values); err != nil {
		return nil, usagef("the agent's chart refuses --image or --values: %w", err)
	}
	return func(token api.JoinToken) error {
		manifest, err := agentchart.Manifest(ctx, o.namespace, token.Token, values)
		if err != nil {
			return err
		}
		a.sayf("This manifest holds a token that is shown once, and expires on %s.", localTime(token.Expires))
		a.out.Print(manifest)
		return nil
	}, nil
}

func (a *app) agentValues(o *tokenOutput) (map[string]any, error) {
	var values map[string]any
	if o.valuesFile != "" {
		data, err := a.readFile(o.valuesFile)
		if err != nil {
			return nil, usagef("--values %s: %s", o.valuesFile, reason(err))
		}
		if err := yaml.UnmarshalStrict(data, &values); err != nil {
			return nil, usagef("--values %s is not a map of values: %w", o.valuesFile, err)
		}
	}
	if values == nil {
		values = map[string]any{}
	}
	if o.image != "" {
		values["image"] = o.image
	}
	switch {
	case values["join"] != nil:
		return nil, usagef("--values %s sets join, but the manifest holds the new token: leave join out", o.valuesFile)
	case values["image"] == nil:
		return nil, usagef("-o manifest needs the agent's image: push one with `make images REGISTRY=...`, and give --image")
	}
	return values, nil
}
