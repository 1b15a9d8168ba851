package sops

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

// The files in testdata were encrypted by sops 3.13.1, and each of these from the .plain file of its first name.
var encryptedFiles = []string{"values.yaml", "values.json", "comments.yaml", "manifests.yaml", "manifests.partial-mac.yaml", "manifests.shamir.yaml"}

func read(t testing.TB, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return data
}

func keys(t testing.TB) []string {
	return regexp.MustCompile(`AGE-SECRET-KEY-\w+`).FindAllString(string(read(t, "keys.txt")), -1)
}

// documents reads YAML as Kubernetes and Helm do.
func documents(t *testing.T, data []byte) []any {
	var docs []any
	for doc := range bytes.SplitSeq(data, []byte("\n---\n")) {
		if !json.Valid(doc) {
			var err error
			doc, err = yaml.YAMLToJSON(doc)
			require.NoError(t, err)
		}
		var value any
		require.NoError(t, json.Unmarshal(doc, &value))
		docs = append(docs, value)
	}
	return docs
}

func TestDecrypt(t *testing.T) {
	for _, name := range encryptedFiles {
		t.Run(name, func(t *testing.T) {
			stem, _, _ := strings.Cut(name, ".")
			original, data := read(t, stem+".plain"+filepath.Ext(name)), read(t, name)
			assert.False(t, Encrypted(original))
			windows := append([]byte("\ufeff"), bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))...)
			for _, data := range [][]byte{data, windows} {
				assert.True(t, Encrypted(data))
				plain, _, err := Decrypt(name, data, append([]string{"AGE-PLUGIN-X-1"}, keys(t)...))
				require.NoError(t, err)
				assert.Equal(t, documents(t, original), documents(t, plain))
			}
		})
	}
}

func TestOtherFormats(t *testing.T) {
	whole := read(t, "settings.whole.env")
	for name, want := range map[string]string{"tls.key": "PASSWORD=hunter2\n", "a.json": `{"data":"PASSWORD=hunter2\n"}` + "\n"} {
		plain, _, err := Decrypt(name, whole, keys(t))
		require.NoError(t, err)
		assert.Equal(t, want, string(plain))
	}
	for _, name := range []string{"settings.env", "settings.ini"} {
		assert.True(t, Encrypted(read(t, name)), name)
		_, _, err := Decrypt(name, read(t, name), keys(t))
		assert.ErrorContains(t, err, "--input-type binary")
	}
}

func TestSecretsAreWhatWasEncrypted(t *testing.T) {
	_, secrets, err := Decrypt("f", read(t, "manifests.yaml"), keys(t)[:1])
	require.NoError(t, err)
	assert.Equal(t, []string{"c2VjcmV0", "hunter2"}, secrets)

	plain, secrets, err := Decrypt("f", read(t, "values.json"), keys(t))
	require.NoError(t, err)
	assert.Contains(t, secrets, "9007199254740992")
	assert.Contains(t, string(plain), `"big":9007199254740992`)
}

func TestDecryptRefuses(t *testing.T) {
	t.Setenv("SOPS_AGE_KEY", keys(t)[0])
	for _, tc := range []struct {
		name, file, from, to, want string
		keys                       []string
	}{
		{name: "no key but the environment's", file: "values.yaml", keys: []string{}, want: `no age key for "age1`},
		{name: "another key", file: "values.yaml", keys: keys(t)[1:], want: "no age key"},
		{name: "one share of two", file: "manifests.shamir.yaml", keys: keys(t)[1:], want: "no age key"},
		{name: "not age", file: "values.yaml", from: `  age:`, to: "  pgp:", want: "not encrypted for age"},
		{name: "clear text edited", file: "manifests.yaml", from: "name: two", to: "name: too", want: "MAC does not match"},
		{name: "value added", file: "values.json", from: `^\{`, to: `{"extra": "x",`, want: "MAC does not match"},
		{name: "value removed", file: "manifests.partial-mac.yaml", from: `token: .*`, to: "{}", want: "MAC does not match"},
		{name: "value put in the clear", file: "manifests.partial-mac.yaml", from: `token: .*`, to: "token: x", want: "MAC does not match"},
		{name: "value moved", file: "values.yaml", from: "password:", to: "motd:", want: "changed or moved"},
		{name: "type changed", file: "values.yaml", from: "(password: .*)type:str", to: "${1}type:int", want: "changed or moved"},
		{name: "date changed", file: "values.yaml", from: `lastmodified: "2`, to: `lastmodified: "1`, want: "MAC does not match"},
		{name: "MAC narrowed", file: "values.yaml", from: `    version:`, to: "    mac_only_encrypted: true\n    version:", want: "MAC does not match"},
		{name: "alias", file: "values.yaml", from: "^", to: "a: &a []\nb: *a\n", want: "alias"},
		{name: "merge conflict", file: "values.yaml", from: "^", to: "a: 1\n=======\n", want: "yaml: line"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			data := regexp.MustCompile(tc.from).ReplaceAll(read(t, tc.file), []byte(tc.to))
			if tc.keys == nil {
				tc.keys = keys(t)
			}
			assert.True(t, Encrypted(data))
			plain, secrets, err := Decrypt("app/secrets.yaml", data, tc.keys)
			var p problem.Problem
			require.ErrorAs(t, err, &p)
			assert.Equal(t, "app/secrets.yaml", p.File)
			assert.Contains(t, p.Message, tc.want)
			assert.NotContains(t, p.Error(), "hunter2")
			assert.Empty(t, plain)
			assert.Empty(t, secrets)
		})
	}
}

func TestFilesThatOnlyLookEncrypted(t *testing.T) {
	encrypted := string(read(t, "values.yaml"))
	assert.False(t, Encrypted([]byte("kind: SopsSecret\n"+encrypted)))
	assert.False(t, Encrypted([]byte("data:\n  file: |\n    "+strings.ReplaceAll(encrypted, "\n", "\n    "))))
	assert.False(t, Encrypted([]byte("sops:\n  enabled: true\n")))
}

func FuzzDecrypt(f *testing.F) {
	for _, name := range encryptedFiles {
		f.Add(read(f, name))
	}
	keys := keys(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		Encrypted(data)
		if _, _, err := Decrypt("f", data, keys); err != nil {
			require.ErrorAs(t, err, new(problem.Problem))
			require.NotContains(t, err.Error(), "hunter2")
		}
	})
}
