package sops

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"
	"github.com/getsops/sops/v3/shamir"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

const metadataKey = "sops"

var errNoKey = errors.New("no age key opens the file")

type metadata struct {
	keyGroup
	// With several KeyGroups, each holds a share of the data key, and Threshold of them are needed.
	KeyGroups        []keyGroup `json:"key_groups"`
	Threshold        int        `json:"shamir_threshold"`
	LastModified     string     `json:"lastmodified"`
	MAC              string     `json:"mac"`
	MACOnlyEncrypted bool       `json:"mac_only_encrypted"`
}

type keyGroup struct {
	Age []struct {
		Recipient string `json:"recipient"`
		Enc       string `json:"enc"`
	} `json:"age"`
}

// takeMetadata removes the sops block, which each document repeats.
func (f *file) takeMetadata() (metadata, error) {
	var block any
	for i, doc := range f.documents {
		if block == nil {
			block = doc.get(metadataKey)
		}
		f.documents[i] = slices.DeleteFunc(doc, func(m member) bool { return m.key == metadataKey })
	}
	var meta metadata
	data, err := json.Marshal(block)
	if err != nil || json.Unmarshal(data, &meta) != nil || meta.MAC == "" {
		return metadata{}, errors.New("its sops block is missing or malformed")
	}
	return meta, nil
}

func (m metadata) dataKey(ageKeys []string) ([]byte, error) {
	var identities []age.Identity
	for _, key := range ageKeys {
		// A key of a kind that is unknown here, such as a plugin's, must not disable the others.
		if parsed, err := age.ParseIdentities(strings.NewReader(key)); err == nil {
			identities = append(identities, parsed...)
		}
	}
	groups := m.KeyGroups
	if len(groups) == 0 {
		groups = []keyGroup{m.keyGroup}
	}
	var shares [][]byte
	var lacking []string
	for _, group := range groups {
		if share := group.unwrap(identities); share != nil {
			shares = append(shares, share)
			continue
		}
		for _, entry := range group.Age {
			lacking = append(lacking, fmt.Sprintf("%.80q", entry.Recipient))
		}
	}
	switch {
	case len(groups) == 1 && len(shares) == 1:
		return shares[0], nil
	case len(groups) > 1 && len(shares) >= cmp.Or(m.Threshold, len(groups)):
		return shamir.Combine(shares)
	case len(lacking) == 0:
		return nil, problem.Problem{Message: "it is not encrypted for age, the only kind of key that is supported", Fix: "add an age recipient with `sops updatekeys`"}
	default:
		return nil, errors.Join(errNoKey, problem.Problem{
			Message: "there is no age key for " + strings.Join(lacking, " or "),
			Fix:     "give the hub the key with `slipway credential set`, or set SOPS_AGE_KEY_FILE to work locally",
		})
	}
}

// unwrap returns nil unless one of the identities opens one of the group's entries.
func (g keyGroup) unwrap(identities []age.Identity) []byte {
	for _, entry := range g.Age {
		r, err := age.Decrypt(armor.NewReader(strings.NewReader(entry.Enc)), identities...)
		if err != nil {
			continue
		}
		if key, err := io.ReadAll(r); err == nil {
			return key
		}
	}
	return nil
}
