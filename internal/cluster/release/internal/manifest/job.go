package manifest

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"runtime/debug"

	"k8s.io/client-go/rest"

	"github.com/slipway-cd/slipway/internal/base/child"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// A child's usual pace of collection suits small charts, and would let the heap for a large one grow to three times what is live.
const (
	frugalContent = 1 << 20
	frugalPace    = 50
)

var job = child.Job[order, outcome]{Name: "render", Work: work}

func init() { job.Serve() }

// order is the part of a Request that a child needs, in types that gob carries.
type order struct {
	Release      assignment.Release
	Revision     int
	Upgrade      bool
	Spec         assignment.Spec
	Content      assignment.Content
	Values       json.RawMessage
	Capabilities *kube.Capabilities
	// Host is the cluster's address, or empty if there is no cluster.
	Host string
}

// outcome has one of its fields set.
type outcome struct {
	// Rendered is a Rendered, as JSON.
	Rendered      []byte
	LookupFailure string
	// Excess says what is too large.
	Excess string
}

func orderOf(req Request) (order, error) {
	values, err := json.Marshal(req.Values)
	if err != nil {
		return order{}, fmt.Errorf("encode the values: %w", err)
	}
	in := order{
		Release: req.Release, Revision: req.Revision, Upgrade: req.Upgrade, Content: req.Content, Values: values, Capabilities: req.Capabilities,
		Spec: assignment.Spec{Content: req.Spec.Content, Namespace: req.Spec.Namespace, Helm: req.Spec.Helm},
	}
	if req.Cluster != nil {
		in.Host = req.Cluster.Host
	}
	return in, nil
}

func (in order) request() (Request, error) {
	req := Request{Release: in.Release, Revision: in.Revision, Upgrade: in.Upgrade, Spec: in.Spec, Content: in.Content, Capabilities: in.Capabilities}
	if in.Host != "" {
		req.Cluster = &rest.Config{Host: in.Host, QPS: -1, WarningHandlerWithContext: rest.NoWarnings{}}
	}
	err := json.Unmarshal(in.Values, &req.Values)
	return req, err
}

// work runs in the child.
func work(in order, ask child.Ask) (out outcome, err error) {
	log.SetOutput(io.Discard) // Helm's warnings quote values.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the chart cannot be rendered: %v", cause)
		}
	}()
	if sizeOfContent(in.Content) > frugalContent {
		defer debug.SetGCPercent(debug.SetGCPercent(frugalPace))
	}
	req, err := in.request()
	if err != nil {
		return outcome{}, fmt.Errorf("decode the values: %w", err)
	}
	rendered, err := renderContent(req, &lookups{ask: ask})
	if isLookupError(err) {
		return outcome{LookupFailure: err.Error()}, nil
	}
	if err != nil {
		return outcome{}, shortened(err)
	}
	encoded, err := json.Marshal(rendered)
	if err != nil {
		return outcome{}, fmt.Errorf("encode what was rendered: %w", err)
	}
	if excess := rendered.excess(len(encoded)); excess != "" {
		return outcome{Excess: excess}, nil
	}
	return outcome{Rendered: encoded}, nil
}

// shortened drops the text of an error that is too long to be read. Cutting it could leave half a secret.
func shortened(err error) error {
	if size := len(err.Error()); size > 1<<20 {
		return fmt.Errorf("the chart fails with a message of %d MiB", size>>20)
	}
	return err
}
