package store

import (
	"errors"
	"net/url"
	"strings"
)

// isURL reports whether a location is PostgreSQL's.
func isURL(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// Describe returns a location with nothing secret in it.
func Describe(location string) string {
	if !isURL(location) {
		return location
	}
	u, err := parseURL(location)
	if err != nil {
		return "the database"
	}
	return u.Scheme + "://" + u.Host + u.Path
}

// CheckURL reports what is wrong with a PostgreSQL URL, without connecting.
func CheckURL(location string) error {
	_, err := postgresConfig(location)
	return err
}

func parseURL(location string) (*url.URL, error) {
	if !isURL(location) {
		return nil, errors.New("it is not a URL such as postgres://USER:PASSWORD@HOST/DATABASE")
	}
	_, rest, _ := strings.Cut(location, "://")
	// An @ past the host means that a password was cut short, and its rest would be taken for a name.
	end := strings.IndexAny(rest, "/?#")
	u, err := url.Parse(location)
	if err != nil || (end >= 0 && strings.Contains(rest[end:], "@")) {
		// The parser's own error quotes the URL.
		return nil, errors.New("it is not a valid URL: percent-encode any of @ / ? # % in the password, or set PGPASSWORD")
	}
	return u, nil
}
