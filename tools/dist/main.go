// Command dist builds what a release publishes. The same files, version and Go
// toolchain give the same bytes. It runs at the top of the checkout.
//
//	dist archives -version V PLATFORM...                the programs and the charts, for `make dist`
//	dist images -version V [-registry R] PLATFORM...    OCI archives, for `make images`
//	dist layer -version V -image TARGET PLATFORM        one image's files, for the Dockerfile
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
)

var (
	versionPattern  = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+-]{0,127}$`)
	platformPattern = regexp.MustCompile(`^(linux|darwin|windows)/(amd64|arm64)$`)
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

// request is what the command line asks for.
type request struct {
	version, out    string
	registry, image string
	targets         []target
}

func run(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New("say what to build: archives, images or layer")
	}
	var r request
	var build func(context.Context, request) error
	flags := flag.NewFlagSet("dist "+args[0], flag.ExitOnError)
	flags.StringVar(&r.version, "version", "", "the version that the programs report")
	flags.StringVar(&r.out, "out", "dist", "the folder for what is built")
	switch args[0] {
	case "archives":
		build = buildArchives
	case "images":
		build = buildImages
		flags.StringVar(&r.registry, "registry", "", "where to push the images, as HOST/PATH")
	case "layer":
		build = buildLayer
		flags.StringVar(&r.image, "image", "", "cli, agent or worker")
	default:
		return fmt.Errorf("%q cannot be built: use archives, images or layer", args[0])
	}
	err := flags.Parse(args[1:])
	if err != nil {
		return err
	}
	if r.targets, err = parseTargets(r.version, flags.Args()); err != nil {
		return err
	}
	return build(ctx, r)
}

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
