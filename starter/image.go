package starter

import (
	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/spec/source"
)

// imageFlag holds each --image as it was given.
type imageFlag []string

func (f *imageFlag) bind(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar((*[]string)(f), "image", nil, "an image of the source, as `NAME=REF`: REPOSITORY:TAG, with an optional @DIGEST (repeatable)")
	// SLIPWAY_IMAGE is the agent's, for `cluster add`.
	variable(cmd, "image", "source-image")
}

func (f *imageFlag) parse() ([]source.Image, error) {
	var images []source.Image
	for _, text := range *f {
		image, err := source.ParseImage(text)
		if err != nil {
			return nil, usagef("--image: %w", err)
		}
		images = append(images, image)
	}
	if err := source.ValidateImages(images); err != nil {
		return nil, usagef("--image: %w", err)
	}
	return images, nil
}
