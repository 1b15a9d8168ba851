package mask_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/base/mask"
)

func TestText(t *testing.T) {
	for _, tt := range []struct {
		name, text, want string
		secrets          []string
	}{
		{"plain", "xhunter2x", "x***x", []string{"hunter2"}},
		{"base64", "data: aHVudGVyMg==", "data: ***", []string{"hunter2"}},
		{"quoted by Go", `value "a\"b\tc"`, `value "***"`, []string{"a\"b\tc"}},
		{"quoted by JSON", `"a\u003cb\u003ec"`, `"***"`, []string{"a<b>c"}},
		{"indented", "key: |\n  first line\n  second line", "key: |\n  ***\n  ***", []string{"first line\nsecond line\n"}},
		{"overlapping", "abcdefgh", "***", []string{"abcde", "defgh"}},
		{"short ones only as words", "pin 42, port 8420", "pin ***, port 8420", []string{"42"}},
		{"blank ones never", "a b", "a b", []string{""}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			set := mask.Of(tt.secrets...)
			assert.Equal(t, tt.want, set.Text(tt.text))
			assert.Equal(t, tt.want != tt.text, set.In(tt.text))
		})
	}
}

func TestStrings(t *testing.T) {
	values := map[string]any{"a": "one", "b": []any{map[string]any{"c": "two"}, true, nil, 3.0, 4711.0, 48151623.0}}
	assert.ElementsMatch(t, []string{"one", "two", "4711", "48151623", "4.8151623e+07"}, mask.Strings(values))
}
