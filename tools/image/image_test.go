package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/x509"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

var worker, _ = Find("worker")

// fakeProgram is the headers of a program with one segment, and then any text.
func fakeProgram(t *testing.T, machine elf.Machine, segment elf.ProgType, text string) []byte {
	t.Helper()
	header := elf.Header64{Machine: uint16(machine), Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	data, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		Segment elf.Prog64
	}{header, elf.Prog64{Type: uint32(segment)}})
	require.NoError(t, err)
	return append(data, text...)
}

func folderWith(t *testing.T, arch string, program []byte) Programs {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, worker.Program), program, 0o600))
	return Programs{Dir: dir, Arch: arch}
}

func releaseOf(t *testing.T, text string) Release {
	t.Helper()
	return Release{Version: "v1.2.3+4", License: []byte("the licence"), Compression: gzip.BestSpeed, Programs: []Programs{
		folderWith(t, "amd64", fakeProgram(t, elf.EM_X86_64, elf.PT_LOAD, text+" for amd64")),
		folderWith(t, "arm64", fakeProgram(t, elf.EM_AARCH64, elf.PT_LOAD, text+" for arm64")),
	}}
}

func archiveOf(t *testing.T, r Release) []byte {
	t.Helper()
	var archive bytes.Buffer
	require.NoError(t, worker.WriteArchive(&archive, r))
	return archive.Bytes()
}

func TestAnArchiveDependsOnTheProgramsContentAlone(t *testing.T) {
	first, again := archiveOf(t, releaseOf(t, "one")), releaseOf(t, "one")
	program := filepath.Join(again.Programs[0].Dir, worker.Program)
	require.NoError(t, os.Chtimes(program, time.Time{}, time.Now().Add(-time.Hour)))
	require.NoError(t, os.Chmod(program, 0o777))
	t.Setenv("SSL_CERT_FILE", os.DevNull)

	assert.Equal(t, first, archiveOf(t, again))
	assert.NotEqual(t, first, archiveOf(t, releaseOf(t, "two")))
}

func TestAProgramThatCouldNotStartIsRefused(t *testing.T) {
	for want, program := range map[string][]byte{
		"not a program for Linux":           []byte("#!/bin/sh\necho this is a script\n"),
		"built for EM_AARCH64, not for amd": fakeProgram(t, elf.EM_AARCH64, elf.PT_LOAD, ""),
		"not static":                        fakeProgram(t, elf.EM_X86_64, elf.PT_INTERP, ""),
	} {
		assert.ErrorContains(t, worker.WriteLayer(io.Discard, folderWith(t, "amd64", program), nil), want)
	}
}

func TestEachArchitecturePullsItsOwnFilesFromAPushedArchive(t *testing.T) {
	ctx, release := t.Context(), releaseOf(t, "one")
	archive := filepath.Join(t.TempDir(), "image.tar")
	require.NoError(t, os.WriteFile(archive, archiveOf(t, release), 0o600))
	server := remotes.StartRegistry(remotes.Options{Username: "ci", Password: "hunter2"})
	t.Cleanup(server.Close)
	open := func(password string) *Registry {
		host := filepath.Dir(server.Repository("team"))
		registry, err := NewRegistry(server.URL+"/team/", auth.StaticCredential(host, auth.Credential{Username: "ci", Password: password}))
		require.NoError(t, err)
		return registry
	}

	_, err := open("wrong").Push(ctx, worker, archive, release.Version)
	require.ErrorContains(t, err, "401")
	pushed, err := open("hunter2").Push(ctx, worker, archive, release.Version)
	require.NoError(t, err)
	assert.Equal(t, server.Repository("team/slipway-worker")+":v1.2.3_4@"+server.Digest("team/slipway-worker", "v1.2.3_4"), pushed)

	repo, err := open("hunter2").Repository(worker.Program)
	require.NoError(t, err)
	for _, arch := range []string{"amd64", "arm64"} {
		var options oras.FetchBytesOptions
		options.TargetPlatform = &ocispec.Platform{OS: "linux", Architecture: arch}
		_, data, err := oras.FetchBytes(ctx, repo, "v1.2.3_4", options)
		require.NoError(t, err)
		var manifest ocispec.Manifest
		require.NoError(t, json.Unmarshal(data, &manifest))
		data, err = content.FetchAll(ctx, repo, manifest.Config)
		require.NoError(t, err)
		var config ocispec.Image
		require.NoError(t, json.Unmarshal(data, &config))
		assert.Equal(t, arch, config.Architecture)
		assert.Equal(t, "65532:65532", config.Config.User)

		data, err = content.FetchAll(ctx, repo, manifest.Layers[0])
		require.NoError(t, err)
		unzipped, err := gzip.NewReader(bytes.NewReader(data))
		require.NoError(t, err)
		layer, err := io.ReadAll(unzipped)
		require.NoError(t, err)
		assert.Equal(t, []digest.Digest{digest.FromBytes(layer)}, config.RootFS.DiffIDs)
		checkLayer(t, layer, arch)
	}
}

// checkLayer checks the owners and modes, which the scenarios cannot: bubblewrap has only one user.
func checkLayer(t *testing.T, layer []byte, arch string) {
	t.Helper()
	var special []string
	files := map[string][]byte{}
	for archive := tar.NewReader(bytes.NewReader(layer)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		files[header.Name], err = io.ReadAll(archive)
		require.NoError(t, err)
		usual := map[byte]int64{tar.TypeDir: 0o755, tar.TypeReg: 0o644}[header.Typeflag]
		if header.Mode != usual || header.Uid != 0 || header.Gid != 0 {
			special = append(special, fmt.Sprintf("%s %o %d:%d", header.Name, header.Mode, header.Uid, header.Gid))
		}
	}
	assert.Equal(t, []string{"tmp/ 1777 0:0", "usr/local/bin/slipway-worker 755 0:0", "var/lib/slipway/ 700 65532:65532"}, special)
	assert.Contains(t, string(files["usr/local/bin/slipway-worker"]), "one for "+arch)
	assert.Equal(t, "the licence", string(files["usr/share/doc/slipway/LICENSE"]))

	roots := files["etc/ssl/certs/ca-certificates.crt"]
	assert.True(t, x509.NewCertPool().AppendCertsFromPEM(roots))
	assert.Greater(t, bytes.Count(roots, []byte("BEGIN CERTIFICATE")), 80)
}
