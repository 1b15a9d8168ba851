package charts

import (
	"bytes"
	"compress/bzip2"
	"context"
	"crypto"
	_ "crypto/md5"  //nolint:gosec // Fleet takes such a checksum.
	_ "crypto/sha1" //nolint:gosec // Fleet takes such a checksum.
	_ "crypto/sha256"
	_ "crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

const (
	anyType = "*/*"
	// archiveTypes are those that Helm asks for. Without them GitHub's API describes a release's asset, and does not serve it.
	archiveTypes = "application/gzip,application/octet-stream"
)

var checksumKinds = map[string]crypto.Hash{"md5": crypto.MD5, "sha1": crypto.SHA1, "sha256": crypto.SHA256, "sha512": crypto.SHA512}

func (r *Resolver) fromArchiveURL(ctx context.Context, address string) (Chart, error) {
	address, checksum := cutArchiveQuery(address)
	address, dir := cutArchiveFolder(address)
	data, err := r.downloadChart(ctx, address, address, anyType)
	if err != nil {
		return Chart{}, err
	}
	if checksum != "" {
		if err := verify(data, checksum); err != nil {
			return Chart{}, err
		}
	}
	return unpackFolder(data, dir)
}

// downloadChart is download for an archive, whose signature nothing can verify.
func (r *Resolver) downloadChart(ctx context.Context, home, address, accept string) ([]byte, error) {
	if err := r.Verifier.Download(credential.Redact(address)); err != nil {
		return nil, err
	}
	return r.download(ctx, home, address, accept)
}

// cutArchiveFolder takes the folder out of URL[//folder][?query].
func cutArchiveFolder(address string) (rest, dir string) {
	address, query, hasQuery := strings.Cut(address, "?")
	rest, dir = cutFolder(address)
	if hasQuery {
		rest += "?" + query
	}
	return rest, path.Clean("./" + dir)
}

// cutArchiveQuery takes out the parameters that are meant for us, and leaves
// the others as they are, since they may be signed. The format is told by content.
func cutArchiveQuery(address string) (rest, checksum string) {
	rest, query, _ := strings.Cut(address, "?")
	separator := "?"
	for pair := range strings.SplitSeq(query, "&") {
		switch key, value, _ := strings.Cut(pair, "="); key {
		case "checksum":
			checksum = value
		case "archive", "":
		default:
			rest, separator = rest+separator+pair, "&"
		}
	}
	return rest, checksum
}

// verify takes "kind:hex", or hex alone, whose length tells the kind.
func verify(data []byte, checksum string) error {
	checksum, _ = url.QueryUnescape(strings.ToLower(checksum))
	name, digits, named := strings.Cut(checksum, ":")
	if !named {
		digits = name
	}
	for kindName, kind := range checksumKinds {
		if len(digits) != 2*kind.Size() || (named && name != kindName) {
			continue
		}
		h := kind.New()
		h.Write(data)
		if got := hex.EncodeToString(h.Sum(nil)); got != digits {
			return permanent(fmt.Sprintf("its checksum is %s:%s, which is not the one in the URL", kindName, got), "find out why the archive changed")
		}
		return nil
	}
	return permanent("the URL's checksum is not understood", "write checksum=sha256:HEX, or md5, sha1 or sha512")
}

func (r *Resolver) download(ctx context.Context, home, address, accept string) ([]byte, error) {
	req, err := newRequest(ctx, address, accept)
	if err != nil {
		return nil, err
	}
	return outbound.Read(r.client(ctx, home), req, tree.MaxBytes)
}

// client trusts the CA of home's credential wherever a URL has no credential.
func (r *Resolver) client(ctx context.Context, home string) *http.Client {
	return outbound.Client(r.creds.For(ctx, home), r.creds)
}

func newRequest(ctx context.Context, address, accept string) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || req.URL.Host == "" {
		return nil, permanent("the URL is not valid", "")
	}
	req.Header.Set("Accept", accept)
	return req, nil
}

// Unpack reads the chart at the top of an archive, or in one folder there.
func Unpack(data []byte) (Chart, error) { return unpackFolder(data, ".") }

func unpackFolder(data []byte, dir string) (Chart, error) {
	fsys, err := openArchive(data)
	if err != nil {
		return Chart{}, err
	}
	dir, ok := findChart(fsys, dir)
	if !ok {
		return Chart{}, permanent("the archive does not hold exactly one chart", "put Chart.yaml at its top or in one folder there, or name its folder after //")
	}
	return readChart(fsys, dir)
}

// findChart returns dir if that is a chart, or else the only chart one level below it.
func findChart(fsys fs.FS, dir string) (string, bool) {
	isChart := func(dir string) bool {
		_, err := fs.Stat(fsys, path.Join(dir, chartFile))
		return err == nil
	}
	if isChart(dir) {
		return dir, true
	}
	entries, _ := fs.ReadDir(fsys, dir) // a missing folder holds no chart
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !isChart(path.Join(dir, e.Name())) })
	if len(entries) != 1 {
		return dir, false
	}
	return path.Join(dir, entries[0].Name()), true
}

func openArchive(data []byte) (fs.FS, error) {
	magic := func(offset int, text string) bool {
		return bytes.HasPrefix(data[min(offset, len(data)):], []byte(text))
	}
	switch r := bytes.NewReader(data); {
	case magic(0, "\x1f\x8b"):
		return tree.OpenArchive(data)
	case magic(0, "PK\x03\x04"):
		return tree.OpenZip(data)
	case magic(257, "ustar"):
		return tree.OpenTar(r)
	case magic(0, "BZh"):
		return tree.OpenTar(bzip2.NewReader(r))
	case magic(0, "\xfd7zXZ\x00"):
		xr, err := xz.NewReader(r)
		if err != nil {
			return nil, permanent("bad archive: "+err.Error(), "")
		}
		return tree.OpenTar(xr)
	case magic(0, "\x28\xb5\x2f\xfd"):
		zr, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		defer zr.Close()
		return tree.OpenTar(zr)
	default:
		return nil, permanent("this is not a tar, tar.gz, tar.bz2, tar.xz, tar.zst or zip archive",
			"check the URL; a Git URL begins with git::, and a Helm repository's goes in helm.repo")
	}
}

func readChart(fsys fs.FS, dir string) (Chart, error) {
	if _, err := fs.Stat(fsys, path.Join(dir, chartFile)); errors.Is(err, fs.ErrNotExist) {
		return Chart{}, permanent(fmt.Sprintf("there is no Chart.yaml in folder %q", dir), "name the chart's folder after //")
	}
	files, err := readFiles(fsys, dir)
	if err != nil {
		return Chart{}, err
	}
	meta, err := readMetadata(files)
	return Chart{Files: files, Version: meta.Version}, err
}

// readFiles drops byte order marks. Helm does so as it reads a folder or an
// archive, but not when it is handed the files, as it is in a cluster.
func readFiles(fsys fs.FS, dir string) (tree.Tree, error) {
	files, err := tree.Read(fsys, dir)
	for name, data := range files {
		files[name] = bytes.TrimPrefix(data, []byte("\ufeff"))
	}
	return files, err
}
