package client

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
)

// Open returns a client of the hub that a config file names. With no file, it is that of
// the last login, or else of a worker that runs here with its default data folder.
func Open(configFile, caFile, workspace string) (c *Client, err error) {
	if configFile == "" {
		if configFile, err = defaultConfig(); err != nil {
			return nil, err
		}
	}
	config, err := readConfig(configFile)
	if err != nil {
		return nil, err
	}
	if c, err = open(config, configFile, caFile, workspace); err == nil && strings.HasPrefix(config.Token, api.SessionPrefix) {
		c.sessionFile = configFile
	}
	return c, err
}

func defaultConfig() (string, error) {
	if file, err := loginFile(); err == nil {
		if _, err := os.Stat(file); err == nil {
			return file, nil
		}
	}
	dir, err := api.DefaultDataDir()
	if err != nil {
		return "", errors.New("there is no home folder in which to find a hub's config; give --config")
	}
	return filepath.Join(dir, api.ConfigFile), nil
}

// open's origin is the file or the variable that the config came from.
func open(config api.Config, origin, caFile, workspace string) (*Client, error) {
	trust, err := readTrust(config, origin, caFile)
	if err != nil {
		return nil, err
	}
	client, err := transport.New(config.Address, strings.TrimSpace(config.Token), trust)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	return &Client{link: client, workspace: workspace, config: origin, address: config.Address}, nil
}

func readConfig(file string) (api.Config, error) {
	var config api.Config
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return config, fmt.Errorf("there is no hub config at %s; run `slipway login`, start slipway-worker, or give --config the %s that it wrote", file, api.ConfigFile)
	} else if err != nil {
		return config, err
	}
	if data, err = yamlfile.Text(file, data); err != nil {
		return config, err
	}
	// The parser's own error could quote the token.
	if yaml.Unmarshal(data, &config) != nil || config.Address == "" || config.Token == "" {
		return config, fmt.Errorf("%s is not a hub config, which has an address, a ca and a token; give --config the %s that slipway-worker wrote", file, api.ConfigFile)
	}
	return config, nil
}

func readTrust(config api.Config, origin, caFile string) (transport.Trust, error) {
	var trust transport.Trust
	if config.CA != "" {
		block, _ := pem.Decode([]byte(config.CA))
		if block == nil {
			block = &pem.Block{}
		}
		ca, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return trust, fmt.Errorf("%s: ca is not a certificate in PEM; copy the file from the hub again", origin)
		}
		trust.Pin = transport.Pin(ca)
	}
	if caFile == "" {
		return trust, nil
	}
	var err error
	if trust.ExtraCAs, err = os.ReadFile(caFile); err != nil {
		return trust, fmt.Errorf("--ca-file: %w", err)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(trust.ExtraCAs) {
		return trust, fmt.Errorf("--ca-file: %s holds no certificate in PEM", caFile)
	}
	return trust, nil
}
