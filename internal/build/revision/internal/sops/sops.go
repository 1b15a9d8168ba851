// Package sops decrypts the files that SOPS encrypted with age: as YAML, as JSON, or whole.
//
// It reads the format itself. SOPS's own packages would link every cloud's key
// service, and look for keys in the process's environment.
package sops

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

// macLine is how a file that does not parse is still known as encrypted.
var macLine = regexp.MustCompile(`(?m)^\s+"?mac"?: *"?ENC\[AES256_GCM,`)

// flatMAC marks SOPS's dotenv and INI formats, which are not read, and must not pass for clear text.
var flatMAC = regexp.MustCompile(`(?m)^(sops_)?mac *= *ENC\[AES256_GCM,`)

// Encrypted reports whether data is a SOPS file to decrypt. A SopsSecret is
// not: it is an object that an operator decrypts in the cluster.
func Encrypted(data []byte) bool {
	if !bytes.Contains(data, []byte(valuePrefix)) {
		return false
	}
	if flatMAC.Match(data) {
		return true
	}
	f, err := parse(data)
	if err != nil {
		return macLine.Match(data)
	}
	return slices.ContainsFunc(f.documents, func(doc object) bool {
		meta, _ := doc.get(metadataKey).(object)
		return meta.get("mac") != nil && doc.get("kind") != "SopsSecret"
	})
}

// Decrypt verifies a file's MAC and returns it in the clear, in the same
// format and without comments; one that was encrypted whole comes back as it
// was. secrets are the texts and numbers that were encrypted. An error is a
// problem.Problem about name, and quotes no secret.
func Decrypt(name string, data []byte, ageKeys []string) (plain []byte, secrets []string, err error) {
	plain, secrets, err = decrypt(name, data, ageKeys)
	if err != nil {
		p, ok := errors.AsType[problem.Problem](err)
		if !ok {
			p = problem.Problem{Message: err.Error(), Fix: "restore the file, and change it only with `sops edit`"}
		}
		p.Severity, p.File, p.Message = problem.Error, name, "cannot decrypt: "+p.Message
		return nil, nil, p
	}
	return plain, secrets, nil
}

func decrypt(name string, data []byte, ageKeys []string) ([]byte, []string, error) {
	if flatMAC.Match(data) {
		return nil, nil, problem.Problem{
			Message: "SOPS's dotenv and INI formats are not supported",
			Fix:     "encrypt the file whole, with `--input-type binary --output-type binary`",
		}
	}
	f, err := parse(data)
	if err != nil {
		return nil, nil, err
	}
	meta, err := f.takeMetadata()
	if err != nil {
		return nil, nil, err
	}
	key, err := meta.dataKey(ageKeys)
	if err != nil {
		return nil, nil, err
	}
	d := decrypter{key: key, mac: sha512.New(), onlyEncrypted: meta.MACOnlyEncrypted}
	if d.onlyEncrypted {
		// SOPS begins such a MAC so, to keep the two kinds apart.
		seed := sha256.Sum256([]byte("sops"))
		d.mac.Write(seed[:])
	}
	for _, doc := range f.documents {
		if _, err := d.walk(doc, ""); err != nil {
			return nil, nil, err
		}
	}
	want, _, err := open(meta.MAC, key, meta.LastModified)
	if err != nil || subtle.ConstantTimeCompare([]byte(want), fmt.Appendf(nil, "%X", d.mac.Sum(nil))) != 1 {
		return nil, nil, errors.New("its MAC does not match, so it was changed after it was encrypted")
	}
	var plain []byte
	if text, ok := f.whole(name); ok {
		plain, d.secrets = []byte(text), append(d.secrets, assignedValues(text)...)
	} else {
		plain, err = f.encode()
	}
	slices.Sort(d.secrets)
	return plain, slices.Compact(d.secrets), err
}

// assignedValues returns the values of KEY=VALUE lines, which a generator takes apart.
func assignedValues(text string) []string {
	var values []string
	for line := range strings.Lines(text) {
		if _, value, _ := strings.Cut(strings.TrimSpace(line), "="); strings.Trim(value, "=") != "" {
			values = append(values, value)
		}
	}
	return values
}

type decrypter struct {
	key           []byte
	mac           hash.Hash
	onlyEncrypted bool
	secrets       []string
}

// walk decrypts objects in place, and feeds the MAC in the file's order. path
// is each key above the value and a colon, which the encryption is bound to.
func (d *decrypter) walk(value any, path string) (_ any, err error) {
	switch v := value.(type) {
	case nil:
		return nil, nil
	case object:
		for i := range v {
			if v[i].value, err = d.walk(v[i].value, path+v[i].key+":"); err != nil {
				return nil, err
			}
		}
		return v, nil
	case []any:
		v = slices.DeleteFunc(v, isComment)
		for i := range v {
			if v[i], err = d.walk(v[i], path); err != nil {
				return nil, err
			}
		}
		return v, nil
	default:
		return d.leaf(v, path)
	}
}

// leaf tells an encrypted value by its form. The MAC then vouches for the choice.
func (d *decrypter) leaf(value any, path string) (any, error) {
	sealed, _ := value.(string)
	if !valuePattern.MatchString(sealed) {
		if !d.onlyEncrypted {
			d.mac.Write([]byte(macText(value)))
		}
		return value, nil
	}
	text, kind, err := open(sealed, d.key, path)
	if err == nil {
		value, err = typed(text, kind)
	}
	if err != nil {
		return nil, fmt.Errorf("the value at %.200q was changed or moved after it was encrypted", path)
	}
	d.mac.Write([]byte(macText(value)))
	if kind != "bool" {
		d.secrets = append(d.secrets, text)
	}
	return value, nil
}
