package api

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// ConfigFile is the name under which a worker writes the admin's Config.
const ConfigFile = "admin.yaml"

// Config is how the CLI reaches a hub.
type Config struct {
	Address string `json:"address"`
	// CA is the hub's CA certificate in PEM.
	CA    string `json:"ca"`
	Token string `json:"token"`
}

const encodedPrefix = "slipway-token-"

// Encode returns the config as one word that is safe in a shell, and fits a CI system's secret.
func (c Config) Encode() string {
	data, _ := json.Marshal(c) // Strings always encode.
	return encodedPrefix + base64.RawURLEncoding.EncodeToString(data)
}

// DecodeConfig reads what Encode wrote. Its error never quotes it.
func DecodeConfig(text string) (Config, error) {
	var c Config
	body, ok := strings.CutPrefix(strings.TrimSpace(text), encodedPrefix)
	data, err := base64.RawURLEncoding.DecodeString(body)
	if !ok || err != nil || json.Unmarshal(data, &c) != nil || c.Address == "" || c.Token == "" {
		return Config{}, errors.New("this is not the whole token of a viewer, a deployer or an admin: copy all of what `slipway token create` printed")
	}
	return c, nil
}

// DefaultDataDir is where a worker keeps its data, and the CLI looks for ConfigFile.
func DefaultDataDir() (string, error) {
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "slipway"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find the default data folder: %w", err)
	}
	return filepath.Join(home, ".local", "share", "slipway"), nil
}
