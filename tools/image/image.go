// Package image defines what is in Slipway's container images, and builds and
// pushes them with no container engine. The Dockerfile unpacks the same layer,
// and its other lines are generated from these definitions.
package image

import (
	"fmt"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

//go:generate go test . -run TestTheDockerfileIsCurrent -update

const (
	// userID is also the group's.
	userID = 65532
	home   = "/var/lib/slipway"
	bin    = "/usr/local/bin"
)

// Modified is the time of every file and image that is published, so that none depends on when it was built.
var Modified = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// Image is one static program, with no shell. The program's name is also the image's.
type Image struct {
	// Target is the Dockerfile's stage.
	Target  string
	Program string
	// hub means that it keeps data in its home, and serves.
	hub bool
}

// All returns the images.
func All() []Image {
	return []Image{
		{Target: "cli", Program: "slipway"},
		{Target: "agent", Program: "slipway-agent"},
		{Target: "worker", Program: "slipway-worker", hub: true},
	}
}

// Find returns the image of a Dockerfile's target.
func Find(target string) (Image, error) {
	for _, i := range All() {
		if i.Target == target {
			return i, nil
		}
	}
	return Image{}, fmt.Errorf("%q is not an image: use cli, agent or worker", target)
}

// settings say how a container of an image runs.
type settings struct {
	ocispec.ImageConfig
	// Healthcheck is Docker's addition to the format. Kubernetes ignores it.
	Healthcheck *healthcheck `json:",omitempty"`
}

type healthcheck struct {
	Test                           []string
	Interval, Timeout, StartPeriod time.Duration
}

func (i Image) path() string { return bin + "/" + i.Program }

func (i Image) settings(version string) settings {
	s := settings{ImageConfig: ocispec.ImageConfig{
		User:       fmt.Sprintf("%d:%d", userID, userID),
		Env:        []string{"PATH=" + bin, "HOME=" + home},
		Entrypoint: []string{i.path()},
		Labels: map[string]string{
			ocispec.AnnotationTitle:    i.Program,
			ocispec.AnnotationVersion:  version,
			ocispec.AnnotationLicenses: "Apache-2.0",
		},
	}}
	if i.hub {
		s.Env = append(s.Env, "SLIPWAY_DATA="+home)
		s.ExposedPorts = map[string]struct{}{"7443/tcp": {}}
		s.Healthcheck = &healthcheck{
			Test: []string{"CMD", i.path(), "probe"}, Interval: 10 * time.Second, Timeout: 10 * time.Second, StartPeriod: time.Minute,
		}
	}
	return s
}
