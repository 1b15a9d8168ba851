package revision

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/build/revision/internal/sops"
)

// decrypt returns a file as it is, unless SOPS encrypted it.
func (b *builder) decrypt(file string, data []byte) ([]byte, error) {
	text, err := yamlfile.Text(file, data)
	if err != nil || !sops.Encrypted(text) {
		return data, nil //nolint:nilerr // what is not text is not SOPS
	}
	if b.env.OutlineLocked {
		if outline, ok := sops.Outline(file, text, b.env.AgeKeys); ok {
			if b.locked == nil {
				b.locked = map[string]digest.Digest{}
			}
			b.locked[file], b.decrypted = digest.Of(data), append(b.decrypted, file)
			return outline, nil
		}
	}
	plain, secrets, err := sops.Decrypt(file, text, b.env.AgeKeys)
	if err != nil {
		return nil, err
	}
	if b.Secrets == nil {
		b.Secrets = map[string][]string{}
	}
	b.Secrets[file], b.decrypted = withRounded(secrets), append(b.decrypted, file)
	return plain, nil
}

// withRounded adds each long integer as values hold it. They are float64, as in Helm, so its last digits change.
func withRounded(secrets []string) []string {
	all := slices.Clone(secrets)
	for _, secret := range secrets {
		number, err := strconv.ParseInt(secret, 10, 64)
		if rounded := strconv.FormatFloat(float64(number), 'f', -1, 64); err == nil && rounded != strconv.FormatInt(number, 10) {
			all = append(all, rounded)
		}
	}
	return all
}

func (b *resolved) anyLocked(files []string) bool {
	return slices.ContainsFunc(files, func(file string) bool { return b.locked[file] != "" })
}

// Locked names the encrypted content of a bundle's outlined files. A change to an encrypted value shows in nothing else.
func (r *Revision) Locked(bundle string) string {
	i, found := slices.BinarySearchFunc(r.bundles, bundle, func(b *resolved, name string) int { return cmp.Compare(b.Name, name) })
	if !found {
		return ""
	}
	return fmt.Sprint(r.bundles[i].locked)
}

// secretsOf returns, in order, the secrets of files named from the repository's root.
func (b *resolved) secretsOf(files []string) []string {
	var secrets []string
	for _, file := range files {
		secrets = append(secrets, b.Secrets[file]...)
	}
	slices.Sort(secrets)
	return slices.Compact(secrets)
}

// fromRoot takes paths from the bundle's folder to the repository's root.
func (b *resolved) fromRoot(names []string) []string {
	files := make([]string, len(names))
	for i, name := range names {
		files[i] = path.Join(b.Dir, name)
	}
	return files
}

// own marks a problem as the bundle's, and masks the secrets that it quotes.
func (b *resolved) own(p problem.Problem) problem.Problem {
	p.Bundle = b.Name
	secrets := mask.Of(b.secretsOf(slices.Collect(maps.Keys(b.Secrets)))...)
	p.Message, p.Fix = secrets.Text(p.Message), secrets.Text(p.Fix)
	return p
}

// escaped returns text as it stands inside a JSON string.
func escaped(text string) string {
	data, _ := json.Marshal(text) // a string always encodes
	return string(data[1 : len(data)-1])
}

// heldIn returns the secrets that JSON written by encoding/json holds, plain or in base64.
// One that a later layer replaced must not travel with it.
func heldIn(secrets []string, data []byte) []string {
	var held []string
	for _, secret := range secrets {
		if bytes.Contains(data, []byte(escaped(secret))) || bytes.Contains(data, base64.StdEncoding.AppendEncode(nil, []byte(secret))) {
			held = append(held, secret)
		}
	}
	return held
}

// heldInFile is heldIn for a file, in which YAML may have folded or escaped them.
func heldInFile(secrets []string, data []byte) []string {
	if len(secrets) == 0 {
		return nil
	}
	held := heldIn(secrets, []byte(escaped(string(data))))
	docs, _ := yamlfile.Split("", data) // a file that is not YAML has been searched as it is
	for _, doc := range docs {
		if encoded, err := doc.JSON(); err == nil {
			held = append(held, heldIn(secrets, encoded)...)
		}
	}
	return held
}
