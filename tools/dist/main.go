// Command dist builds the archives of a release, and their checksums. The same
// files, version and Go toolchain give the same bytes. `make dist` runs it.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const versionVariable = "github.com/slipway-cd/slipway/internal/base/version.version"

var (
	versionPattern  = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+-]*$`)
	platformPattern = regexp.MustCompile(`^(linux|darwin|windows)/(amd64|arm64)$`)
)

func main() {
	version := flag.String("version", "", "the version that the programs report")
	out := flag.String("out", "dist", "the folder for the archives")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *version, *out, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

// target is one archive.
type target struct{ version, os, arch string }

func parseTargets(version string, platforms []string) ([]target, error) {
	if !versionPattern.MatchString(version) {
		return nil, fmt.Errorf("%q is not a version: give one like VERSION=v1.2.3", version)
	}
	if len(platforms) == 0 {
		return nil, errors.New("there is no platform to build for: give some like PLATFORMS=linux/amd64")
	}
	var targets []target
	for _, platform := range slices.Compact(slices.Sorted(slices.Values(platforms))) {
		match := platformPattern.FindStringSubmatch(platform)
		if match == nil {
			return nil, fmt.Errorf("%q is not a platform: use linux, darwin or windows with amd64 or arm64, like linux/arm64", platform)
		}
		targets = append(targets, target{version, match[1], match[2]})
	}
	return targets, nil
}

// run puts nothing in out until every archive is built.
func run(ctx context.Context, version, out string, platforms []string) error {
	targets, err := parseTargets(version, platforms)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(out, 0o750); err != nil {
		return err
	}
	stage, err := os.MkdirTemp(out, ".building-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)

	var names []string
	var sums []byte
	for _, t := range targets {
		fmt.Fprintf(os.Stderr, "Building for %s/%s\n", t.os, t.arch)
		name, sum, err := t.build(ctx, stage)
		if err != nil {
			return fmt.Errorf("build for %s/%s: %w", t.os, t.arch, err)
		}
		names, sums = append(names, name), fmt.Appendf(sums, "%x  %s\n", sum, name)
	}
	checksums := "slipway_" + version + "_checksums.txt"
	if err := os.WriteFile(filepath.Join(stage, checksums), sums, 0o644); err != nil { //nolint:gosec // It is published.
		return err
	}
	for _, name := range append(names, checksums) {
		if err := os.Rename(filepath.Join(stage, name), filepath.Join(out, name)); err != nil {
			return err
		}
		fmt.Println(filepath.Join(out, name))
	}
	return nil
}

// build writes the target's archive into dir, and returns its name and SHA-256.
func (t target) build(ctx context.Context, dir string) (name string, sum []byte, err error) {
	folder := strings.Join([]string{"slipway", t.version, t.os, t.arch}, "_")
	name, write, packages := folder+".tar.gz", writeTarGz, "./cmd/..."
	if t.os == "windows" {
		name, write, packages = folder+".zip", writeZip, "./cmd/slipway"
	}
	programs, err := t.compile(ctx, packages, filepath.Join(dir, folder))
	if err != nil {
		return "", nil, err
	}
	file, err := os.Create(filepath.Join(dir, name))
	if err != nil {
		return "", nil, err
	}
	hash := sha256.New()
	err = write(io.MultiWriter(file, hash), folder, append([]entry{{"LICENSE", 0o644}, {"README.md", 0o644}}, programs...))
	return name, hash.Sum(nil), errors.Join(err, file.Close())
}

func (t target) compile(ctx context.Context, packages, dir string) ([]entry, error) {
	cmd := exec.CommandContext(ctx, "go", "build", "-ldflags", "-s -w -X "+versionVariable+"="+t.version, "-o", dir+"/", packages)
	// These outrank whatever the builder has set for their own work.
	cmd.Env = append(os.Environ(), "GOOS="+t.os, "GOARCH="+t.arch, "GOAMD64=v1", "GOARM64=v8.0",
		"CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-trimpath -buildvcs=false")
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	built, err := os.ReadDir(dir)
	var programs []entry
	for _, program := range built {
		programs = append(programs, entry{filepath.Join(dir, program.Name()), 0o755})
	}
	return programs, err
}
