package main

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/testsuite/compare/internal/verdict"
	"github.com/slipway-cd/slipway/testsuite/internal/chartdir"
)

// stepTimeout is what each tool may wait for a hook or for readiness.
const stepTimeout = 3 * time.Minute

var steps = []verdict.Step{verdict.Install, verdict.Upgrade, verdict.FailedUpgrade, verdict.Rollback, verdict.Revert, verdict.Uninstall}

func isStep(step verdict.Step) bool { return slices.Contains(steps, step) }

// deploys says which version each of the steps that take a chart is given.
var deploys = map[verdict.Step]string{
	verdict.Install: firstVersion, verdict.Upgrade: secondVersion, verdict.FailedUpgrade: failingVersion, verdict.Revert: firstVersion,
}

// slipwayArguments returns the CLI's arguments for a step.
func slipwayArguments(step verdict.Step, in input, b chartdir.Bundle) []string {
	switch step {
	case verdict.Rollback:
		// Each step is one rollout, and they count from 1.
		return []string{"rollout", "undo", fmt.Sprintf("%s/%d", in.Name, slices.Index(steps, verdict.FailedUpgrade)+1)}
	case verdict.Uninstall:
		return []string{"source", "remove", in.Name, "--uninstall"}
	default:
		return []string{"deploy", b.Dir, "--name", in.Name, "--all"}
	}
}

// helmArguments returns the arguments for a step that both Helms take. There is
// no --wait, because Slipway too runs the post hooks first and judges health after.
func helmArguments(step verdict.Step, in input, b chartdir.Bundle) []string {
	var args []string
	switch step {
	case verdict.Install:
		args = []string{"install", in.Name, b.ChartDir(), "--create-namespace"}
	case verdict.Rollback:
		args = []string{"rollback", in.Name, fmt.Sprint(slices.Index(steps, verdict.Upgrade) + 1)}
	case verdict.Uninstall:
		args = []string{"uninstall", in.Name}
	default:
		// Without the flag, an upgrade that is given no values takes the last revision's.
		args = []string{"upgrade", in.Name, b.ChartDir(), "--reset-values"}
	}
	args = append(args, b.ValuesFlags()...)
	return append(args, "--namespace", in.Namespace, "--timeout", stepTimeout.String(), "--qps=1000", "--burst-limit=1000")
}

// take has the lane's tool take one step.
func (t *trial) take(ctx context.Context, l *lane, step verdict.Step) (outcome, error) {
	b := t.bundles[deploys[step]]
	args := helmArguments(step, t.in, b)
	switch l {
	case t.lab.helm3:
		return execute(l.command(ctx, l.tool, t.lab.tools.helm3, args...))
	case t.lab.helm4:
		if step != verdict.Uninstall {
			// Or any field that another manager has touched would fail the step.
			args = append(args, "--force-conflicts")
		}
		return execute(l.command(ctx, l.tool, t.lab.tools.helm4, args...))
	default:
		if b.Dir != "" {
			if err := b.Configure(t.unattended(), stepTimeout); err != nil {
				return outcome{}, fmt.Errorf("write fleet.yaml: %w", err)
			}
		}
		return t.runSlipway(ctx, slipwayArguments(step, t.in, b))
	}
}

// droppedClaim finds the rollout that waits because an upgrade drops a claim.
var droppedClaim = regexp.MustCompile(`(?s)it would drop PersistentVolumeClaim.*slipway rollout approve (\S+)`)

// runSlipway runs the CLI. It approves a dropped claim, so that what becomes of the claim is compared.
func (t *trial) runSlipway(ctx context.Context, args []string) (outcome, error) {
	result, err := execute(t.lab.cli(ctx, args...))
	waiting := droppedClaim.FindStringSubmatch(result.output)
	if waiting == nil {
		return result, err
	}
	if _, err := stdout(t.lab.cli(ctx, "rollout", "approve", waiting[1])); err != nil {
		return outcome{}, err
	}
	return execute(t.lab.cli(ctx, "rollout", "watch", waiting[1]))
}

// unattended returns the kinds written so far that nothing here gives a status.
func (t *trial) unattended() []metav1.TypeMeta {
	kinds := map[string]metav1.TypeMeta{}
	for key, resource := range t.written {
		if chartdir.Unattended(schema.GroupKind{Group: key.Group, Kind: key.Kind}) {
			kinds[key.Group+"/"+key.Kind] = metav1.TypeMeta{APIVersion: resource.GroupVersion().String(), Kind: key.Kind}
		}
	}
	var sorted []metav1.TypeMeta
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		sorted = append(sorted, kinds[name])
	}
	return sorted
}

// edit runs the input's kubectl commands for a step.
func (t *trial) edit(ctx context.Context, l *lane, step verdict.Step) (outcome, error) {
	for _, args := range t.in.Before[string(step)] {
		if err := t.kubectl(ctx, l, args); err != nil {
			return outcome{}, err
		}
	}
	return outcome{}, nil
}

// kubectl repeats a command that says it is unfinished. A server-side apply that loses a race
// with a controller exits with 0, and leaves the fields of an earlier client-side one in place.
func (t *trial) kubectl(ctx context.Context, l *lane, args []string) error {
	const unfinished, attempts = "will be retried next time you apply", 5
	for attempt := 1; ; attempt++ {
		cmd := l.command(ctx, l.editor, t.lab.tools.kubectl, append([]string{"--namespace", t.in.Namespace}, args...)...)
		cmd.Dir, cmd.SysProcAttr = t.in.Dir, process.Attributes()
		out, err := cmd.CombinedOutput()
		switch {
		case err != nil:
			return fmt.Errorf("run %s: %w\n%s", cmd, err, out)
		case !bytes.Contains(out, []byte(unfinished)):
			return nil
		case attempt == attempts:
			return fmt.Errorf("%s is still unfinished after %d runs:\n%s", cmd, attempts, out)
		}
	}
}
