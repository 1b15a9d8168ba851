package seal_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/seal"
)

var here = []byte("here")

func parse(t *testing.T, text string) *seal.Keys {
	t.Helper()
	keys, err := seal.Parse(text)
	require.NoError(t, err)
	return keys
}

func TestOnlyItsKeyOpensSealedData(t *testing.T) {
	old, replacement := seal.NewKey(), seal.NewKey()
	sealed := parse(t, old).Seal(here, []byte("hunter2"))
	assert.NotContains(t, string(sealed), "hunter2")

	plain, err := parse(t, replacement+old).Open(here, sealed)
	require.NoError(t, err)
	assert.Equal(t, "hunter2", string(plain))

	_, err = parse(t, replacement).Open(here, sealed)
	require.ErrorIs(t, err, seal.ErrWrongKey)

	_, err = parse(t, old).Open([]byte("there"), sealed)
	require.ErrorContains(t, err, "moved")

	sealed[len(sealed)-1]++
	_, err = parse(t, old).Open(here, sealed)
	assert.ErrorContains(t, err, "damaged")
}

func TestASignatureBindsAMessageToItsHolder(t *testing.T) {
	keys := parse(t, seal.NewKey())
	signed := keys.Sign("a", []byte("task"))
	message, ok := keys.Verify("a", signed)
	assert.True(t, ok)
	assert.Equal(t, "task", string(message))

	for name, attempt := range map[string]struct {
		holder string
		signed []byte
	}{"another holder": {"b", signed}, "another message": {"a", append(signed[:len(signed):len(signed)], '2')}, "no signature": {"a", []byte("task")}} {
		_, ok := keys.Verify(attempt.holder, attempt.signed)
		assert.False(t, ok, name)
	}
}

func TestABadKeyIsNotQuoted(t *testing.T) {
	_, err := seal.Parse(seal.NewKey() + "hunter2")
	require.ErrorContains(t, err, "key 2 is not 32 bytes")
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestAKeyIsListedOnce(t *testing.T) {
	key := seal.NewKey()
	_, err := seal.Parse(key + key)
	require.ErrorContains(t, err, "key 2 repeats")
}

func TestKeysOverlapWhileTheyRotate(t *testing.T) {
	old, replacement := seal.NewKey(), seal.NewKey()
	keys := parse(t, old)
	signed, id := keys.Sign("a", []byte("task")), parse(t, replacement).IDs()[0]
	_, err := keys.Using(id)
	require.ErrorIs(t, err, seal.ErrWrongKey)
	require.ErrorContains(t, err, id)

	keys.Replace(parse(t, old+replacement))
	rotated, err := keys.Using(id)
	require.NoError(t, err)
	_, ok := rotated.Verify("a", signed)
	assert.True(t, ok, "a task that was handed out before")
	_, ok = keys.Verify("a", rotated.Sign("a", []byte("task")))
	assert.True(t, ok, "a task from a worker that switched first")
	assert.True(t, parse(t, replacement).Current(rotated.Seal(here, nil)))
	assert.False(t, rotated.Current(keys.Seal(here, nil)), "Using changes only its copy")

	keys.Replace(parse(t, replacement))
	_, ok = keys.Verify("a", signed)
	assert.False(t, ok, "a key that was dropped")
}
