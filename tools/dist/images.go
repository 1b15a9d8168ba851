package main

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/slipway-cd/slipway/tools/image"
)

// buildImages writes an OCI archive of each image, and pushes them if there is a registry.
func buildImages(ctx context.Context, r request) error {
	// A slip in the registry's name is found before the long build.
	registry, err := openRegistry(r.registry)
	if err != nil {
		return err
	}
	archive := func(i image.Image) string { return i.Program + "_" + r.version + "_image.tar" }
	err = staged(r.out, func(s *stage) error {
		release, err := compileRelease(ctx, s, r, "./cmd/...")
		if err != nil {
			return err
		}
		for _, i := range image.All() {
			if err := s.write(archive(i), func(w io.Writer) error { return i.WriteArchive(w, release) }); err != nil {
				return err
			}
		}
		return s.writeSums("slipway_" + r.version + "_image_checksums.txt")
	})
	if err != nil || registry == nil {
		return err
	}
	for _, i := range image.All() {
		pushed, err := registry.Push(ctx, i, filepath.Join(r.out, archive(i)), r.version)
		if err != nil {
			return err
		}
		fmt.Println(pushed)
	}
	return nil
}

// buildLayer writes the files of one image as layer.tar.
func buildLayer(ctx context.Context, r request) error {
	i, err := image.Find(r.image)
	if err != nil {
		return err
	}
	if len(r.targets) > 1 {
		return errors.New("a layer is for one platform")
	}
	return staged(r.out, func(s *stage) error {
		release, err := compileRelease(ctx, s, r, "./cmd/"+i.Program)
		if err != nil {
			return err
		}
		return s.write("layer.tar", func(w io.Writer) error { return i.WriteLayer(w, release.Programs[0], release.License) })
	})
}

func compileRelease(ctx context.Context, s *stage, r request, packages string) (image.Release, error) {
	for _, t := range r.targets {
		if t.os != "linux" {
			return image.Release{}, fmt.Errorf("there is no image for %s/%s: use linux/amd64 or linux/arm64", t.os, t.arch)
		}
	}
	license, err := os.ReadFile("LICENSE")
	if err != nil {
		return image.Release{}, err
	}
	release := image.Release{Version: r.version, License: license, Compression: gzip.DefaultCompression}
	for _, t := range r.targets {
		dir, err := t.compile(ctx, packages, s.dir)
		if err != nil {
			return image.Release{}, err
		}
		release.Programs = append(release.Programs, image.Programs{Dir: dir, Arch: t.arch})
	}
	return release, nil
}

// openRegistry returns nil for no address. The login is the one that Docker's config holds.
func openRegistry(address string) (*image.Registry, error) {
	if address == "" {
		return nil, nil
	}
	logins, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err != nil {
		return nil, fmt.Errorf("read Docker's logins: %w", err)
	}
	return image.NewRegistry(address, credentials.Credential(logins))
}
