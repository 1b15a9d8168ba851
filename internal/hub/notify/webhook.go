package notify

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// Webhook receives {"type": TYPE, "data": Event}, signed as the
// Standard Webhooks specification says. A retry has the same webhook-id.
type Webhook struct {
	URL string `json:"url"`
	// Credential holds the signingKey. If it has a URL, that must cover this
	// one, and its password or token is sent too.
	Credential string `json:"credential"`
}

func (w *Webhook) validate() error {
	u, err := url.Parse(w.URL)
	if err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return invalid("webhook.url", "is not an HTTP(S) URL", "")
	}
	if u.User != nil {
		return invalid("webhook.url", "holds a user or password", "put them in the credential")
	}
	return nil
}

func (w *Webhook) send(ctx context.Context, e Event, c credential.Credential) error {
	if c.URL != "" && !c.Serves(w.URL) {
		return invalid("", c.String()+" is for another URL", "give it a prefix of the webhook's URL")
	}
	key, err := signingKey(c)
	if err != nil {
		return err
	}
	req, body, err := newPost(ctx, w.URL, struct {
		Type string `json:"type"`
		Data Event  `json:"data"`
	}{e.Kind.webhookType(), e})
	if err != nil {
		return err
	}
	id, timestamp := string(digest.Of(body)), strconv.FormatInt(time.Now().Unix(), 10)
	req.Header.Set("Webhook-Id", id)
	req.Header.Set("Webhook-Timestamp", timestamp)
	req.Header.Set("Webhook-Signature", sign(key, id, timestamp, body))
	return deliver(req, c, credential.Set{c}.Lookup)
}

// webhookType is empty for a kind that does not exist.
func (k Kind) webhookType() string {
	if _, ok := kinds[k]; ok {
		return "rollout." + string(k)
	}
	return incidentKinds[k].webhookType
}

// signingKey takes the specification's whsec_BASE64, or any other text as it is.
func signingKey(c credential.Credential) (key []byte, err error) {
	key = []byte(c.SigningKey)
	if encoded, ok := strings.CutPrefix(c.SigningKey, "whsec_"); ok {
		key, err = base64.StdEncoding.DecodeString(encoded)
	}
	if err != nil || len(key) == 0 {
		return nil, lacks(c, "valid signingKey")
	}
	return key, nil
}

func sign(key []byte, id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write(fmt.Appendf(nil, "%s.%s.%s", id, timestamp, body))
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
