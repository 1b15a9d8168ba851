package credential

import (
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// GitHubApp is an installation of a GitHub App, which is traded for short-lived tokens.
type GitHubApp struct {
	ID             string `json:"id"`
	InstallationID string `json:"installationID"`
	PrivateKey     string `json:"privateKey"`
}

// Assertion returns the JWT with which the app asks for an installation token.
func (a GitHubApp) Assertion(now time.Time) (string, error) {
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(a.PrivateKey))
	if err != nil {
		return "", invalid("githubApp.privateKey", "is not an RSA key in PEM", "give the .pem file that GitHub made for the app")
	}
	// GitHub allows ten minutes; a minute at each end is for clocks that differ.
	return jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    a.ID,
		IssuedAt:  jwt.NewNumericDate(now.Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(now.Add(9 * time.Minute)),
	}).SignedString(key)
}

func (a GitHubApp) validate() error {
	if a == (GitHubApp{}) {
		return nil
	}
	if a.ID == "" || a.InstallationID == "" {
		return invalid("githubApp", "lacks id or installationID", "give both")
	}
	_, err := a.Assertion(time.Now())
	return err
}
