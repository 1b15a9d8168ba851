package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/access"
)

// loginFile is where a session is kept, unless --config names another file.
func loginFile() (string, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", errors.New("there is no home folder in which to keep a session; give --config")
	}
	return filepath.Join(dir, "slipway", "login.yaml"), nil
}

// OpenForLogin returns a client that has no token, and saves a session in configFile.
// With no address, it calls the hub of the session that is there. It refuses a file that holds anything else.
func OpenForLogin(address, configFile, caFile string) (*Client, error) {
	var err error
	if configFile == "" {
		if configFile, err = loginFile(); err != nil {
			return nil, err
		}
	}
	var last api.Config
	if info, err := os.Stat(configFile); !errors.Is(err, fs.ErrNotExist) && (err != nil || info.Size() > 0) {
		if last, err = readConfig(configFile); err != nil || !strings.HasPrefix(last.Token, api.SessionPrefix) {
			return nil, fmt.Errorf("%s holds something other than a session, which login would overwrite: name another file with --config", configFile)
		}
	}
	config := api.Config{Address: address}
	// An address with --ca-file starts afresh, as is needed once the hub's CA has been retired.
	if address == "" || (address == last.Address && caFile == "") {
		config = api.Config{Address: last.Address, CA: last.CA}
	}
	if config.Address == "" {
		return nil, errors.New("say which hub, as in `slipway login https://hub.example.com:7443`")
	}
	c, err := open(config, "the login", caFile, "")
	if err != nil {
		return nil, err
	}
	c.sessionFile = configFile
	return c, nil
}

// Address returns the hub's.
func (c *Client) Address() string { return c.address }

// SignedIn reports whether the client has a session from a file, and not a token.
func (c *Client) SignedIn() bool { return c.sessionFile != "" }

// SaveSession writes a session to the file of OpenForLogin, for only this user to read, and returns the file's name.
func (c *Client) SaveSession(issued api.IssuedSession) (string, error) {
	err := os.MkdirAll(filepath.Dir(c.sessionFile), 0o700)
	if err == nil {
		err = replaceConfig(c.sessionFile, api.Config{Address: c.address, CA: issued.CA, Token: issued.Secret})
	}
	if err != nil {
		return "", fmt.Errorf("save the session: %w; name another file with --config", err)
	}
	return c.sessionFile, nil
}

// ForgetSession deletes the session's file.
func (c *Client) ForgetSession() error { return os.Remove(c.sessionFile) }

// StartLogin calls api.StartLogin.
func (c *Client) StartLogin(ctx context.Context) (api.Login, error) {
	return fetch[api.Login](ctx, c, request{route: api.StartLogin})
}

// FinishLogin calls api.FinishLogin.
func (c *Client) FinishLogin(ctx context.Context, secret string) (api.IssuedSession, error) {
	return fetch[api.IssuedSession](ctx, c, request{route: api.FinishLogin, body: api.LoginSecret{Secret: secret}})
}

// LogInJob calls api.LogInJob.
func (c *Client) LogInJob(ctx context.Context, idToken string) (api.IssuedSession, error) {
	return fetch[api.IssuedSession](ctx, c, request{route: api.LogInJob, body: api.JobLogin{IDToken: idToken}})
}

// SignOut calls api.SignOut.
func (c *Client) SignOut(ctx context.Context) error {
	return c.send(ctx, request{route: api.SignOut}, nil)
}

// WhoAmI calls api.WhoAmI.
func (c *Client) WhoAmI(ctx context.Context) (api.Caller, error) {
	return fetch[api.Caller](ctx, c, request{route: api.WhoAmI})
}

// Sessions calls api.ListSessions.
func (c *Client) Sessions(ctx context.Context) ([]api.Session, error) {
	return list[api.Session](ctx, c, request{route: api.ListSessions})
}

// RevokeSessions calls api.EndSessions.
func (c *Client) RevokeSessions(ctx context.Context, name string) (api.RevokedSessions, error) {
	return fetch[api.RevokedSessions](ctx, c, request{route: api.EndSessions, body: api.RevokeSessions{Name: name}})
}

// SetProvider calls api.SetProvider.
func (c *Client) SetProvider(ctx context.Context, name string, p access.Provider) (api.Provider, error) {
	return fetch[api.Provider](ctx, c, request{route: api.SetProvider, path: []any{name}, body: p})
}

// Providers calls api.ListProviders.
func (c *Client) Providers(ctx context.Context) ([]api.Provider, error) {
	return list[api.Provider](ctx, c, request{route: api.ListProviders})
}

// RemoveProvider calls api.RemoveProvider.
func (c *Client) RemoveProvider(ctx context.Context, name string) error {
	return c.send(ctx, request{route: api.RemoveProvider, path: []any{name}}, nil)
}
