package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// TokenVariable holds an encoded api.Config.
const TokenVariable = "SLIPWAY_TOKEN"

// OpenToken is Open for the value of TokenVariable.
func OpenToken(token, caFile, workspace string) (*Client, error) {
	config, err := api.DecodeConfig(token)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", TokenVariable, err)
	}
	return open(config, TokenVariable, caFile, workspace)
}

// SaveToken replaces the token and the CA in the config file that the client
// was opened with, whole or not at all, and returns the file's name.
func (c *Client) SaveToken(issued api.Config) (string, error) {
	issued.Address = c.address
	return c.config, replaceConfig(c.config, issued)
}

// replaceConfig writes a file that only this user can read, whole or not at all. It follows a link.
func replaceConfig(file string, config api.Config) error {
	text, err := yaml.Marshal(config)
	if err != nil {
		return err
	}
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	temp, err := os.CreateTemp(filepath.Dir(file), filepath.Base(file)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(text)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), file)
}

// CreateToken calls api.CreateToken.
func (c *Client) CreateToken(ctx context.Context, token api.NewToken) (api.IssuedToken, error) {
	return fetch[api.IssuedToken](ctx, c, request{route: api.CreateToken, body: token})
}

// Tokens calls api.ListTokens.
func (c *Client) Tokens(ctx context.Context) ([]api.Token, error) {
	return list[api.Token](ctx, c, request{route: api.ListTokens})
}

// RotateToken calls api.RotateToken.
func (c *Client) RotateToken(ctx context.Context, name string, rotation api.Rotation) (api.IssuedToken, error) {
	return fetch[api.IssuedToken](ctx, c, request{route: api.RotateToken, path: []any{name}, body: rotation})
}

// RevokeToken calls api.RevokeToken.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	return c.send(ctx, request{route: api.RevokeToken, path: []any{name}}, nil)
}
