package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const versionVariable = "github.com/slipway-cd/slipway/internal/base/version.version"

// target is the programs of one platform.
type target struct{ version, os, arch string }

func (t target) name() string { return strings.Join([]string{"slipway", t.version, t.os, t.arch}, "_") }

// compile puts programs in a new folder of parent, and returns that folder.
func (t target) compile(ctx context.Context, packages, parent string) (string, error) {
	fmt.Fprintf(os.Stderr, "Building for %s/%s\n", t.os, t.arch)
	dir := filepath.Join(parent, t.name())
	cmd := exec.CommandContext(ctx, "go", "build", "-ldflags", "-s -w -X "+versionVariable+"="+t.version, "-o", dir+"/", packages)
	// These outrank whatever the builder has set for their own work.
	cmd.Env = append(os.Environ(), "GOOS="+t.os, "GOARCH="+t.arch, "GOAMD64=v1", "GOARM64=v8.0",
		"CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-trimpath -buildvcs=false")
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("build for %s/%s: %w", t.os, t.arch, err)
	}
	return dir, nil
}
