package store

import (
	"context"
	"fmt"

	"github.com/slipway-cd/slipway/internal/hub/seal"
)

// Copy writes the SQLite store at path, as of one moment, to a file that is
// empty or does not exist. It neither holds up a worker nor migrates anything,
// so it serves a store of any version. It fails unless keys open the copy.
func Copy(ctx context.Context, path, to string, keys *seal.Keys) error {
	from, err := openReadOnly(path)
	if err != nil {
		return err
	}
	defer from.Close()
	if _, err := from.ExecContext(ctx, `VACUUM INTO $1`, fileURI(to)); err != nil {
		return fmt.Errorf("copy %s: %w", path, err)
	}
	copied, err := openReadOnly(to)
	if err != nil {
		return err
	}
	defer copied.Close()
	_, err = (&Queries{db: copied}).Fit(ctx, keys)
	return err
}
