package embedded

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/server/common/config"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// DatabaseFile is the name of Temporal's database in the data folder.
const DatabaseFile = "temporal.db"

const retention = 30 * 24 * time.Hour

// prepare returns the settings of Temporal's database, which it migrates. It
// creates one where there is none, or an empty file, as in a backup.
func prepare(ctx context.Context, data string) (*config.SQL, error) {
	path := filepath.Join(data, DatabaseFile)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && info.Size() == 0:
		err = create(ctx, path)
	case err == nil:
		err = migrate(ctx, path, schemas)
	}
	// This can lose the last commits in a power cut, but not in a crash. The store starts a lost rollout again.
	return database(path, map[string]string{"journal_mode": "wal", "synchronous": "1"}), err
}

// create builds the database under another name, so that a start that is cut short leaves no half of one.
func create(ctx context.Context, path string) error {
	draft := path + ".new"
	for _, stale := range []string{draft, draft + "-journal", path + "-wal", path + "-shm"} {
		if err := os.Remove(stale); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	settings := database(draft, map[string]string{"journal_mode": "off", "synchronous": "0"})
	if err := sqlite.SetupSchema(settings); err != nil {
		return err
	}
	attributes := map[string]enumspb.IndexedValueType{}
	for _, key := range flow.Attributes() {
		attributes[key.GetName()] = key.GetValueType()
	}
	namespace, err := sqlite.NewNamespaceConfig(clusterName, Namespace, false, attributes)
	if err != nil {
		return err
	}
	namespace.Detail.Config.Retention = durationpb.New(retention)
	if err := sqlite.CreateNamespaces(settings, namespace); err != nil {
		return err
	}
	if err := change(ctx, draft, func(tx *sql.Tx) error { return record(ctx, tx, len(schemas)) }); err != nil {
		return err
	}
	file, err := os.Open(draft)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

func database(path string, pragmas map[string]string) *config.SQL {
	pragmas["mode"] = "rwc"
	// The name goes into a file: URI as it is.
	return &config.SQL{PluginName: sqliteplugin.PluginName, DatabaseName: (&url.URL{Path: path}).EscapedPath(), ConnectAttributes: pragmas}
}
