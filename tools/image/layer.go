package image

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// ErrNotStatic means that a program needs libraries, of which an image has none.
var ErrNotStatic = errors.New("it is not static: build it with CGO_ENABLED=0")

// Programs is a folder of programs for Linux on one architecture, as Go names it.
type Programs struct{ Dir, Arch string }

// WriteLayer writes all of the image's files as a tar. License is the text of the project's licence.
//
// It holds no time zones, since each program has Go's own compiled in.
func (i Image) WriteLayer(w io.Writer, programs Programs, license []byte) error {
	file := filepath.Join(programs.Dir, i.Program)
	program, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := checkProgram(program, programs.Arch); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	// Any user may look into a home that holds nothing, as one who runs the CLI under their own ID does.
	homeMode := int64(0o755)
	if i.hub {
		homeMode = 0o700
	}
	return writeTar(w, []entry{
		{name: "/etc/group", mode: 0o644, data: fmt.Appendf(nil, "slipway:x:%d:\n", userID)},
		{name: "/etc/passwd", mode: 0o644, data: fmt.Appendf(nil, "slipway:x:%d:%d::%s:/sbin/nologin\n", userID, userID, home)},
		{name: "/etc/ssl/certs/ca-certificates.crt", mode: 0o644, data: roots()},
		{name: "/tmp/", mode: 0o1777},
		{name: i.path(), mode: 0o755, data: program},
		{name: "/usr/share/doc/slipway/LICENSE", mode: 0o644, data: license},
		{name: home + "/", mode: homeMode, owner: userID},
	})
}

func checkProgram(program []byte, arch string) error {
	file, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return fmt.Errorf("it is not a program for Linux: %w", err)
	}
	if want := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[arch]; file.Machine != want {
		return fmt.Errorf("it is built for %s, not for %s", file.Machine, arch)
	}
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return ErrNotStatic
	}
	return nil
}

// roots returns Mozilla's CAs as PEM, in the version that go.mod names. Those that
// Mozilla trusts only up to a date are left out, as PEM cannot say so.
func roots() []byte {
	var text []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

// entry is a file, or a folder if its name ends in a slash.
type entry struct {
	name  string
	mode  int64
	owner int
	data  []byte
}

// writeTar writes the entries in order, each after the folders above it.
func writeTar(w io.Writer, entries []entry) error {
	archive := tar.NewWriter(w)
	written := map[string]bool{".": true}
	var write func(entry) error
	write = func(e entry) error {
		name := strings.Trim(e.name, "/")
		if parent := path.Dir(name); !written[parent] {
			if err := write(entry{name: parent + "/", mode: 0o755}); err != nil {
				return err
			}
		}
		written[name] = true
		header := &tar.Header{Name: strings.TrimPrefix(e.name, "/"), Mode: e.mode, Uid: e.owner, Gid: e.owner, Size: int64(len(e.data)), ModTime: Modified}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err := archive.Write(e.data)
		return err
	}
	for _, e := range entries {
		if err := write(e); err != nil {
			return err
		}
	}
	return archive.Close()
}
