// Package yamlfile reads YAML as people save it: with a byte-order mark, in
// UTF-16, with Windows line ends, anchors, merge keys and empty documents. It
// gives scalars the meaning that Helm and kubectl give them, refuses alias
// bombs, and reports each fault as a problem.Problem with its file and line.
package yamlfile

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

const byteOrderMark = "\uFEFF"

// Text returns a file's text in UTF-8, with Unix line ends and no byte-order mark.
func Text(file string, data []byte) ([]byte, error) {
	if order := utf16Order(data); order != nil {
		if len(data)%2 != 0 {
			return nil, fault(file, 0, "the file starts as UTF-16 but has an odd length", "save it as UTF-8")
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	data = bytes.TrimLeft(data, byteOrderMark)
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		number := 0
		for line := range bytes.Lines(data) {
			number++
			if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
				break
			}
		}
		return nil, fault(file, number, "the text is neither UTF-8 nor UTF-16", "save the file as UTF-8")
	}
	return data, nil
}

// utf16Order knows UTF-16 by its mark or, as YAML does, by a zero byte in the first character.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	default:
		return nil
	}
}

func fault(file string, line int, message, fix string) problem.Problem {
	return problem.Problem{Severity: problem.Error, File: file, Line: line, Message: message, Fix: fix}
}
