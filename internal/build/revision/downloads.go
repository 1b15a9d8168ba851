package revision

import (
	"context"
	"fmt"
	"path"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// maxDownloads bounds the URLs that one bundle's kustomizations name.
const maxDownloads = 256

// download adds the resources that kustomizations name by URL to the bundle's
// files. One that cannot be had fails only the clusters that need it.
func (b *builder) download(ctx context.Context) error {
	size := 0
	for i, d := range render.Localize(b.Files, b.kustomizeDirs(b.folder)) {
		var data []byte
		var err error
		switch {
		case b.env.Charts == nil:
			err = errNoResolver
		case i >= maxDownloads || size > tree.MaxBytes:
			err = fault(fmt.Sprintf("the bundle downloads more than %d files, or %d MiB", maxDownloads, tree.MaxBytes>>20), "split the bundle")
		default:
			data, err = b.env.Charts.File(ctx, d.URL)
			size += len(data)
		}
		if err == nil {
			err = render.CheckDownload(data)
		}
		if b.mayPass(ctx, err) {
			return fmt.Errorf("resource %s of bundle %s: %w", credential.Redact(d.URL), b.Name, err)
		}
		if err != nil {
			p := problem.From(err)
			p.File, p.Line, p.Message = path.Join(b.Dir, d.From), d.Line, credential.Redact(d.URL)+": "+p.Message
			b.markUnreadable(d.File, p)
			data = []byte{}
		}
		b.Files[d.File] = data
	}
	return nil
}

// mayPass reports whether a failure to fetch should end the build, for the caller to try again.
func (b *builder) mayPass(ctx context.Context, err error) bool {
	return err != nil && !isProblem(err) && (!b.env.NoRetry || ctx.Err() != nil)
}
