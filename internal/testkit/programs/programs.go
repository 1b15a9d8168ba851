// Package programs finds the outside programs that tests run, and installs the
// missing ones into the user's cache.
package programs

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"github.com/slipway-cd/slipway/internal/testkit/filelock"
)

// program says how to recognise a usable copy of a program, and where to get one.
type program struct {
	// command is its file's name, where that is not its name in the catalog.
	command string
	// version holds the arguments that make it print something that usable matches.
	version []string
	usable  *regexp.Regexp
	// elsewhere matches the folders off PATH where a system's packages put it.
	elsewhere string
	// conda is the conda-forge package that micromamba installs, if there is one.
	conda string
	// fallback installs it where micromamba cannot.
	fallback installer
}

var kubernetes130OrLater = regexp.MustCompile(`v1\.[3-9]\d\.\d+\s`)

var catalog = map[string]program{
	"etcd": {
		version: []string{"--version"}, usable: regexp.MustCompile(`etcd Version: 3\.([4-9]|\d\d)\.`),
		conda: "etcd=3", fallback: envtest,
	},
	"kube-apiserver": {
		version: []string{"--version"}, usable: kubernetes130OrLater,
		conda: "kubernetes-server=1.34", fallback: envtest,
	},
	"kube-controller-manager": {
		version: []string{"--version"}, usable: kubernetes130OrLater,
		conda: "kubernetes-server=1.34", fallback: kubernetesRelease,
	},
	// A version with a suffix is a vendor's wrapper, which may look for other programs or accounts.
	"kubectl": {
		version: []string{"version", "--client"}, usable: kubernetes130OrLater,
		conda: "kubernetes-client=1.34", fallback: envtest,
	},
	"helm": {
		version: []string{"version", "--short"}, usable: regexp.MustCompile(`(?m)^v3\.`),
		conda: "kubernetes-helm=3", fallback: goInstall("helm.sh/helm/v3/cmd/helm@v3.21.4"),
	},
	"helm4": {
		command: "helm",
		version: []string{"version", "--short"}, usable: regexp.MustCompile(`(?m)^v4\.`),
		conda: "kubernetes-helm=4", fallback: goInstall("helm.sh/helm/v4/cmd/helm@v4.2.0"),
	},
	"postgres": {
		version: []string{"--version"}, usable: regexp.MustCompile(`\(PostgreSQL\) (1[4-9]|[2-9]\d)\.`),
		elsewhere: "/usr/lib/postgresql/*/bin",
		conda:     "postgresql=18", fallback: byHand("install PostgreSQL 14 or later, as with `apt install postgresql` or `brew install postgresql@18`"),
	},
	// Its module replaces a part of itself, so Go cannot install it.
	"temporal": {
		version: []string{"--version"}, usable: regexp.MustCompile(`\(Server 1\.(3\d|[4-9]\d)\.`),
		conda: "temporalio-cli=1.7", fallback: byHand("install the Temporal CLI 1.7 or later, as with `brew install temporal` or from github.com/temporalio/cli/releases"),
	},
	// Its pages are generated before it is built, so Go cannot install it.
	"gitea": {
		version: []string{"--version"}, usable: regexp.MustCompile(`(?i)gitea version 1\.(2[5-9]|[3-9]\d)\.`),
		conda: "gitea=1.25", fallback: byHand("install Gitea 1.25 or later, as with `brew install gitea` or from github.com/go-gitea/gitea/releases"),
	},
	// conda-forge's build calls its version dev.
	"docker-compose": {
		version: []string{"version"}, usable: regexp.MustCompile(`Docker Compose version (dev|v?[2-9]\.)`),
		elsewhere: "/usr/lib*/docker/cli-plugins",
		conda:     "docker-compose=5", fallback: goBuild("github.com/docker/compose/v5@v5.5.1", "./cmd"),
	},
	"bwrap": {
		version: []string{"--version"}, usable: regexp.MustCompile(`bubblewrap (0\.([6-9]|\d\d)|[1-9]\d*)\.`),
		conda: "bubblewrap", fallback: byHand("install bubblewrap 0.6 or later, as with `apt install bubblewrap`"),
	},
	"cosign": {
		version: []string{"version"}, usable: regexp.MustCompile(`GitVersion:\s+v3\.0\.`),
		conda: "cosign=3.0", fallback: goInstall("github.com/sigstore/cosign/v3/cmd/cosign@v3.0.4"),
	},
	"gpg": {
		version: []string{"--version"}, usable: regexp.MustCompile(`\(GnuPG.*\) 2\.[2-9]\.`),
		conda: "gnupg=2", fallback: byHand("install GnuPG 2.2 or later, as with `apt install gnupg` or `brew install gnupg`"),
	},
	// It stands for ssh-keygen, which lies beside it and prints no version.
	"ssh": {
		version: []string{"-V"}, usable: regexp.MustCompile(`OpenSSH_(8\.[89]|9\.|\d\d\.)`),
		conda: "openssh", fallback: byHand("install OpenSSH 8.8 or later, as with `apt install openssh-client`"),
	},
	"chromium": {
		version: []string{"--version"}, usable: regexp.MustCompile(`Chrom(ium|e)\D* 1[2-9]\d\.`),
		fallback: debian("chromium-headless-shell", "usr/lib/chromium/chromium-headless-shell", "install Chromium"),
	},
	// conda-forge's build names its commit in place of its version.
	"golangci-lint": {
		version: []string{"--version"}, usable: regexp.MustCompile(`version v?2\.12\.2 |from \(612004e358be`),
		conda: "golangci-lint=2.12.2", fallback: goInstall("github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2"),
	},
}

var found sync.Map

// Find returns the path of a usable copy of the named program. It looks in
// KUBEBUILDER_ASSETS, on PATH and in the user's cache, and else installs the
// program there: with micromamba where that exists, or from its makers.
// Any number of processes may call it at once.
func Find(ctx context.Context, name string) (string, error) {
	if path, ok := found.Load(name); ok {
		return path.(string), nil
	}
	p, ok := catalog[name]
	if !ok {
		return "", fmt.Errorf("unknown program %q: add it to the catalog in internal/testkit/programs", name)
	}
	path, err := p.find(ctx, name)
	if err != nil {
		return "", fmt.Errorf("find or install %s (or put it on PATH yourself): %w", name, err)
	}
	found.Store(name, path)
	return path, nil
}

func (p program) find(ctx context.Context, name string) (string, error) {
	command := cmp.Or(p.command, name)
	elsewhere, _ := filepath.Glob(p.elsewhere) // The patterns are valid.
	for _, dir := range slices.Concat([]string{os.Getenv("KUBEBUILDER_ASSETS")}, filepath.SplitList(os.Getenv("PATH")), elsewhere) {
		if path := filepath.Join(dir, command); filepath.IsAbs(path) && p.check(ctx, path) == nil {
			return path, nil
		}
	}

	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "slipway", "programs", name)
	lock, err := filelock.Wait(ctx, prefix+".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()

	path := filepath.Join(prefix, "bin", command)
	if p.check(ctx, path) == nil {
		return path, nil
	}
	if err := ctx.Err(); err != nil {
		return "", err // The check was cut short: the copy may be good, and in use.
	}
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	install := p.fallback
	if _, err := exec.LookPath("micromamba"); err == nil && p.conda != "" {
		install = micromamba(p.conda)
	}
	fmt.Fprintf(os.Stderr, "Installing %s into %s\n", name, prefix)
	if err := install(ctx, command, prefix); err != nil {
		return "", err
	}
	return path, p.check(ctx, path)
}

func (p program) check(ctx context.Context, path string) error {
	out, err := exec.CommandContext(ctx, path, p.version...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("run %s: %w: %s", path, err, out)
	}
	if !p.usable.Match(out) {
		return fmt.Errorf("%s has version %q, which does not match %s", path, out, p.usable)
	}
	return nil
}
