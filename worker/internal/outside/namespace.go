package outside

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

const (
	// identityPrefix is followed by the hub's ID in a worker's identity.
	identityPrefix = "slipway-worker/"
	// pollGap is longer than a running worker leaves between polls.
	pollGap = 90 * time.Second
)

// ErrTaken means that workers of another store poll the namespace. Each hub would take the other's tasks.
var ErrTaken = errors.New("another hub uses it")

// Namespace is the one that Options name, as one hub's worker sees it.
type Namespace struct {
	Options
	Client client.Client
	Hub    string
	Log    *zap.Logger
}

// Prepare succeeds once rollouts can run in the namespace. It registers the
// search attributes inside exclusive, which must let in one worker at a time:
// on SQL, Temporal can give one name two columns if two ask at once.
func (n Namespace) Prepare(ctx context.Context, exclusive func(func() error) error) error {
	err := n.describe(ctx)
	if err == nil {
		err = n.CheckAlone(ctx)
	}
	if err == nil {
		err = n.prepareAttributes(ctx, exclusive)
	}
	return err
}

func (n Namespace) describe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := n.Client.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: n.Namespace})
	if code(err) == codes.NotFound {
		return fmt.Errorf("there is no namespace %q in the Temporal at %s: name another with --temporal-namespace, or create it:\n  %s",
			n.Namespace, n.Address, n.command("namespace create", "--retention", "720h"))
	}
	return n.failure("describe", err)
}

// failure wraps an error that comes after the namespace was found.
func (n Namespace) failure(action string, err error) error {
	switch {
	case err == nil:
		return nil
	case code(err) == codes.NotFound: // Temporal's caches lag behind a new namespace.
		err = fmt.Errorf("%w: %w", errNotYet, err)
	}
	return fmt.Errorf("%s the Temporal namespace %q: %w%s", action, n.Namespace, err, n.advice(err))
}

// CheckAlone returns ErrTaken if a worker of another hub has polled lately.
func (n Namespace) CheckAlone(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	queue, err := n.Client.DescribeTaskQueue(ctx, flow.TaskQueue, enumspb.TASK_QUEUE_TYPE_ACTIVITY)
	for _, poller := range queue.GetPollers() {
		rest, slipway := strings.CutPrefix(poller.GetIdentity(), identityPrefix)
		hub, process, _ := strings.Cut(rest, "/")
		if slipway && hub != n.Hub && time.Since(poller.GetLastAccessTime().AsTime()) < pollGap {
			return fmt.Errorf("the Temporal namespace %q: %w, as process %q with another store did in the last %s: "+
				"give all of a hub's workers the same --database, and each hub its own --temporal-namespace", n.Namespace, ErrTaken, process, pollGap)
		}
	}
	return n.failure("list the workers of", err)
}

func (n Namespace) prepareAttributes(ctx context.Context, exclusive func(func() error) error) error {
	missing, refusal := n.unregistered(ctx)
	if refusal == nil && len(missing) > 0 {
		refusal = exclusive(func() error { return n.register(ctx) })
	}
	if refusal != nil && !denied(refusal) {
		return n.failure("register search attributes in", refusal)
	}

	unusable, err := n.unusable(ctx)
	switch {
	case err != nil:
		return n.failure("search", err)
	case len(unusable) == 0:
		return nil
	case refusal == nil:
		return fmt.Errorf("the search attributes %s are registered, and %w usable", strings.Join(unusable, ", "), errNotYet)
	}
	var args []string
	for _, name := range unusable {
		args = append(args, "--name", name, "--type", "Keyword")
	}
	return fmt.Errorf("the Temporal namespace %q lacks search attributes, and this worker may not register them (%w): have its administrator run\n  %s",
		n.Namespace, refusal, n.command("search-attribute create", args...))
}

func (n Namespace) unregistered(ctx context.Context) (map[string]enumspb.IndexedValueType, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	listed, err := n.Client.OperatorService().ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: n.Namespace})
	if err != nil {
		return nil, err
	}
	missing := map[string]enumspb.IndexedValueType{}
	for _, key := range flow.Attributes() {
		switch kind, ok := listed.GetCustomAttributes()[key.GetName()]; {
		case !ok:
			missing[key.GetName()] = key.GetValueType()
		case kind != key.GetValueType():
			return nil, fmt.Errorf("%s is of type %s, and must be a Keyword: remove it with\n  %s",
				key.GetName(), kind, n.command("search-attribute remove", "--name", key.GetName()))
		}
	}
	return missing, nil
}

func (n Namespace) register(ctx context.Context) error {
	missing, err := n.unregistered(ctx)
	if err != nil || len(missing) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err = n.Client.OperatorService().AddSearchAttributes(ctx, &operatorservice.AddSearchAttributesRequest{Namespace: n.Namespace, SearchAttributes: missing})
	if err == nil {
		n.Log.Info("Registered the search attributes", zap.String("namespace", n.Namespace))
	}
	return err
}

// unusable tries each attribute in a search, which needs no right to the operator's API.
func (n Namespace) unusable(ctx context.Context) (names []string, err error) {
	for _, key := range flow.Attributes() {
		bounded, cancel := context.WithTimeout(ctx, callTimeout)
		_, err := n.Client.CountWorkflow(bounded, &workflowservice.CountWorkflowExecutionsRequest{Query: key.GetName() + " = 'none'"})
		cancel()
		if code(err) == codes.InvalidArgument {
			names = append(names, key.GetName())
		} else if err != nil {
			return nil, err
		}
	}
	return names, nil
}

// command returns a line for Temporal's CLI. Its administrator adds credentials of their own.
func (o Options) command(verb string, args ...string) string {
	words := append([]string{"--address", o.Address, "--namespace", o.Namespace}, args...)
	if o.Secure() {
		words = append(words, "--tls")
	}
	if o.CAFile != "" {
		words = append(words, "--tls-ca-path", o.CAFile)
	}
	if o.ServerName != "" {
		words = append(words, "--tls-server-name", o.ServerName)
	}
	for i, word := range words {
		if strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:/") != "" {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return "temporal operator " + verb + " " + strings.Join(words, " ")
}
