package uplink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/slipway-cd/slipway/agentbridge/internal/backoff"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	// CredentialSecret is the Secret in the agent's namespace that holds its credential.
	CredentialSecret = "slipway-agent-credential" //nolint:gosec // A name.
	keyringKey       = "keyring.json"
	joinTimeout      = 15 * time.Second
)

// ErrNoCredential means that the agent has never joined, and cannot now.
var ErrNoCredential = errors.New("this agent has not joined a hub")

// Joiner finds the agent's credential, or gets one.
type Joiner struct {
	Secrets typedcore.SecretInterface
	// Token is nil if none was given.
	Token *wire.JoinToken
	// Name is the cluster's, for an enrolment token.
	Name string
	// Address, if set, overrides the hub's address.
	Address    string
	ExtraCAs   []byte
	ClusterUID string
	Log        *zap.Logger

	// postponed is a join that the agent went on without. Every save keeps it for the next start.
	postponed *credential
}

// Join returns a client with the agent's credential. It waits out a hub or API
// server that is down, and a claim that is yet to be approved. It fails with
// ErrNoCredential if waiting cannot help. A join that gets no answer holds up
// no agent whose saved credential still works.
func (j Joiner) Join(ctx context.Context) (*Client, error) {
	ring, err := j.load(ctx)
	if err != nil {
		return nil, err
	}
	if ring.Joining != nil {
		j.Name = cmp.Or(j.Name, ring.Joining.Claimed)
	}
	ring, changed := ring.with(j.Token, j.Name)
	if changed {
		if err := j.save(ctx, ring); err != nil {
			return nil, err
		}
	}
	if ring.Joining != nil {
		if ring, err = j.finish(ctx, ring); err != nil {
			return nil, err
		}
	}
	if ring.Joined == nil {
		return nil, fmt.Errorf("%w: give --join the token that `slipway cluster add` prints", ErrNoCredential)
	}
	j.postponed = ring.Joining
	client, err := j.client(ring.Joined, ring.Joined.Bearer)
	return &Client{Client: client, joiner: j, saved: *ring.Joined}, err
}

// finish sends the join until it is accepted, refused or postponed, and saves the outcome.
func (j Joiner) finish(ctx context.Context, ring keyring) (keyring, error) {
	welcome, err := j.await(ctx, ring)
	switch {
	case err == nil:
		j.Log.Info("joined", zap.String("workspace", welcome.Workspace), zap.String("cluster", welcome.Cluster))
		ring.Joined = ring.Joining
		ring.Joined.JoinSecret, ring.Joined.Claimed = "", ""
	case !refused(err) && (ring.Joined == nil || ctx.Err() != nil):
		return ring, err
	case !refused(err):
		j.Log.Warn("cannot finish the new join: going on with the saved credential; restart the agent to try again", zap.Error(err))
		ring = ring.postponing(j.Token)
		return ring, j.save(ctx, ring)
	case ring.Joined == nil:
		// The join stays saved, so that a restart cannot make a denied claim anew.
		return ring, fmt.Errorf("%w, and the hub refused its token: %w", ErrNoCredential, err)
	default:
		j.Log.Warn("the hub refused the join token: keeping the saved credential", zap.Error(err))
		ring.Joined.Refused = attempt(ring.Joining.Token, j.Name)
	}
	ring.Joining = nil
	return ring, j.save(ctx, ring)
}

// await returns the hub's welcome or its refusal, however long a claim waits for either.
func (j Joiner) await(ctx context.Context, ring keyring) (wire.Welcome, error) {
	joining := ring.Joining
	client, err := j.client(joining, "")
	if err != nil {
		return wire.Welcome{}, err
	}
	for told := false; ; told = true {
		welcome, err := j.send(ctx, client, ring)
		if err != nil || welcome.Claim == "" {
			return welcome, err
		}
		if ca := cmp.Or(welcome.CA, joining.CA); ca != joining.CA || joining.Claimed != j.Name {
			*joining = joining.repinned(ca)
			joining.Claimed = j.Name
			if err := j.save(ctx, ring); err != nil {
				return welcome, err
			}
			client.SetPin(ca)
		}
		if !joining.from(j.Token) && j.works(ctx, ring.Joined) {
			return welcome, errors.New("its claim waits for approval, and --join no longer gives its token")
		}
		if !told {
			j.Log.Info("waiting for `slipway cluster approve`", zap.String("workspace", welcome.Workspace),
				zap.String("cluster", welcome.Cluster), zap.String("claim", welcome.Claim))
		}
		interval := cmp.Or(welcome.Timing.CheckIn, wire.DefaultTiming.CheckIn).Std()
		if !backoff.Sleep(ctx, backoff.Policy{First: interval, Max: interval}.Delay(1)) {
			return welcome, ctx.Err()
		}
	}
}

// send sends a join until the hub itself answers, or until it fails although
// the saved credential has just worked: then it is not merely the hub that is down.
func (j Joiner) send(ctx context.Context, client *transport.Client, ring keyring) (welcome wire.Welcome, failure error) {
	joining, last := ring.Joining, false
	join := wire.Join{Secret: joining.JoinSecret, Credential: joining.Bearer, ClusterUID: j.ClusterUID, Name: j.Name, Waiting: joining.Claimed != ""}
	if ring.Joined != nil {
		join.Holds = wire.Hash(ring.Joined.Bearer)
	}
	err := j.retry(ctx, "join", func(bounded context.Context) error {
		err := client.Call(bounded, http.MethodPost, wire.PathJoin, join, &welcome)
		if err == nil || refused(err) || last {
			failure = err
			return nil
		}
		last = j.works(ctx, ring.Joined)
		return err
	})
	return welcome, cmp.Or(err, failure)
}

// works reports whether a credential's hub takes it. To renew it to itself changes nothing.
func (j Joiner) works(ctx context.Context, c *credential) bool {
	if c == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	client, err := j.client(c, c.Bearer)
	renewal := wire.Renewal{Credential: c.Bearer, Former: c.Former, ClusterUID: j.ClusterUID}
	return err == nil && client.Call(ctx, http.MethodPost, wire.PathRenew, renewal, nil) == nil
}

// refused reports whether the hub itself said no, and would again.
func refused(err error) bool {
	status := transport.StatusOf(err)
	return status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
}

func (j Joiner) client(c *credential, bearer string) (*transport.Client, error) {
	if j.Address != "" {
		c.Hub = j.Address
	}
	return transport.New(c.Hub, bearer, transport.Trust{Pin: c.CA, ExtraCAs: j.ExtraCAs})
}

func (j Joiner) load(ctx context.Context) (keyring, error) {
	var data []byte
	err := j.retry(ctx, "read the credential", func(ctx context.Context) error {
		secret, err := j.Secrets.Get(ctx, CredentialSecret, metav1.GetOptions{})
		if err == nil {
			data = secret.Data[keyringKey]
		}
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	var ring keyring
	if data != nil && json.Unmarshal(data, &ring) != nil {
		j.Log.Warn("the saved credential is unreadable", zap.String("secret", CredentialSecret))
		return keyring{}, nil //nolint:nilerr // It counts as lost, which a join token mends.
	}
	return ring, err
}

func (j Joiner) save(ctx context.Context, ring keyring) error {
	return j.retry(ctx, "save the credential", func(ctx context.Context) error { return j.write(ctx, ring) })
}

func (j Joiner) write(ctx context.Context, ring keyring) error {
	ring.Joining = cmp.Or(ring.Joining, j.postponed)
	data, _ := json.Marshal(ring) // Strings always encode.
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: CredentialSecret}, Data: map[string][]byte{keyringKey: data}}
	_, err := j.Secrets.Update(ctx, secret, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = j.Secrets.Create(ctx, secret, metav1.CreateOptions{})
	}
	return err
}

func (j Joiner) retry(ctx context.Context, what string, try func(context.Context) error) error {
	return reconnect.Retry(ctx, func() error {
		bounded, cancel := context.WithTimeout(ctx, joinTimeout)
		defer cancel()
		err := try(bounded)
		if err != nil && ctx.Err() == nil {
			j.Log.Warn("cannot "+what+": trying again", zap.Error(err))
			backoff.Sleep(ctx, transport.RetryAfter(err))
		}
		return err
	})
}
