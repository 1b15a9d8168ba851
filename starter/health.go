package starter

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/cluster/health"
	"github.com/slipway-cd/slipway/internal/cluster/health/rule"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/spec/applyfile"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// judged is one object in health's JSON.
type judged struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Namespace  string         `json:"namespace,omitempty"`
	Name       string         `json:"name"`
	Health     string         `json:"health"`
	Rule       health.Decider `json:"rule"`
	Message    string         `json:"message"`
}

func (a *app) healthCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "health -f FILE",
		Short: "Judge Kubernetes objects as an agent would, with no hub",
		Long: `Judge Kubernetes objects as an agent would, with no hub.

Each object is Healthy, Progressing or Failed, and is shown with the rule that
decided and why. Give a claim's StorageClass too, to show that it waits for its
first consumer. The exit code is 0 if all are healthy, 1 if any is not, and 2 if
a file is bad or holds no object.`,
		Example: `  kubectl get deployments,certificates -o yaml | slipway health -f -
  slipway health -f database.yaml --health-rules db/fleet.yaml -o json`,
		Args: arguments(0, 0),
	}
	files := cmd.Flags().StringArrayP("file", "f", nil, "a `FILE` or folder of objects with their status, or - for stdin (repeatable)")
	rules := cmd.Flags().String("health-rules", "", "a fleet.yaml or a source: the `FILE` whose healthCheckExprs, ignore and helm.waitForJobs apply")
	out := outputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		if len(*files) == 0 {
			return usagef("say what to judge: -f FILE, or -f - for stdin")
		}
		options, err := a.readHealthRules(*rules)
		if err != nil {
			return err
		}
		objects, err := a.readObjects(*files)
		if err != nil {
			return err
		}
		return a.printHealth(out, judgeAll(objects, options))
	}
	return cmd
}

// readHealthRules returns no options for no file.
func (a *app) readHealthRules(file string) (bundle.Options, error) {
	if file == "" {
		return bundle.Options{}, nil
	}
	data, err := a.readFile(file)
	if err != nil {
		return bundle.Options{}, usagef("--health-rules %s: %s", file, reason(err))
	}
	options, problems := applyfile.ParseHealthRules(applyfile.File{Name: file, Data: data})
	return options, a.printProblems(problems)
}

func (a *app) readObjects(paths []string) ([]*unstructured.Unstructured, error) {
	files, err := a.readManifests(paths)
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	var problems []problem.Problem
	for _, file := range files {
		found, faults := applyfile.ParseObjects(file)
		objects, problems = append(objects, found...), append(problems, faults...)
	}
	if err := a.printProblems(problems); err != nil {
		return nil, err
	}
	if len(objects) == 0 {
		// A kubectl that failed earlier in a pipe must not pass for health.
		return nil, usagef("there is no object to judge: give what `kubectl get -o yaml` prints")
	}
	return objects, nil
}

func judgeAll(objects []*unstructured.Unstructured, given bundle.Options) []judged {
	options := health.Options{
		Rules:            rule.NewSet(given.HealthCheckExprs),
		IgnoreConditions: given.Ignore.Conditions,
		WaitForJobs:      bundle.On(given.Helm.WaitForJobs),
		BindsLate:        bindsLateAmong(objects),
	}
	all := make([]judged, len(objects))
	for i, object := range objects {
		v := health.Judge(object, options)
		all[i] = judged{
			APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName(),
			Health: v.State.String(), Rule: v.By, Message: v.Message,
		}
	}
	return all
}

// bindsLateAmong answers from the StorageClasses among the objects.
func bindsLateAmong(objects []*unstructured.Unstructured) func(string) (bool, error) {
	classes := map[string]bool{}
	for _, object := range objects {
		if object.GetKind() == "StorageClass" {
			classes[object.GetName()] = object.Object["volumeBindingMode"] == "WaitForFirstConsumer"
		}
	}
	return func(class string) (bool, error) {
		late, given := classes[class]
		if !given {
			return false, errors.New(class + " is not in the files")
		}
		return late, nil
	}
}

func (a *app) printHealth(out *output, all []judged) error {
	plain := func(text string) string { return screen.OneLine(screen.Clean(text)) }
	rows := make([][]string, len(all))
	for i, j := range all {
		name := kube.Ref{Kind: j.Kind, Namespace: j.Namespace, Name: j.Name}.String()
		rows[i] = []string{plain(name), j.Health, string(j.Rule), plain(j.Message)}
	}
	// The reason is what was asked for, so no terminal's width cuts it.
	look := a.out.Look
	look.Width = 0
	if err := a.report(out, all, look.Table([]string{"OBJECT", "HEALTH", "RULE", "WHY"}, rows)); err != nil {
		return err
	}
	if slices.ContainsFunc(all, func(j judged) bool { return j.Health != health.Healthy.String() }) {
		return exitFailed
	}
	return nil
}
