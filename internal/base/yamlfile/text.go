// Package yamlfile reads YAML as people save it: with a byte-order mark, in
// UTF-16, with Windows line ends, anchors, merge keys and empty documents. It
// gives scalars the meaning that Helm and kubectl give them, refuses alias
// bombs, and reports each fault as a problem.Problem with its file and line.
package yamlfile

import (
	"bytes"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

const byteOrderMark = "\uFEFF"

// Text returns a file's text in UTF-8, with Unix line ends and no byte-order mark.
// The file must be UTF-8, or UTF-16 with a mark.
func Text(file string, data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))

	const fix = "save the file as UTF-8"
	if before, _, found := bytes.Cut(text, []byte{0}); found {
		return nil, fault(file, lastLine(before), "the text has zero bytes, like UTF-32, or UTF-16 without a byte-order mark", fix)
	}
	if err != nil {
		return nil, fault(file, lastLine(text), "the text is neither UTF-8 nor UTF-16", fix)
	}
	// The decoder reports no error for half a character, and writes this in its place.
	if replacement := []byte("\uFFFD"); bytes.HasSuffix(text, replacement) && !bytes.HasSuffix(data, replacement) {
		return nil, fault(file, lastLine(text), "the file starts as UTF-16 but does not end as that", fix)
	}
	return bytes.TrimLeft(text, byteOrderMark), nil
}

func lastLine(text []byte) int { return 1 + bytes.Count(text, []byte("\n")) }

func fault(file string, line int, message, fix string) problem.Problem {
	return problem.Problem{Severity: problem.Error, File: file, Line: line, Message: message, Fix: fix}
}
