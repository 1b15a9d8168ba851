package console

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
)

// tokenCookieAge is how long a browser keeps a token.
const tokenCookieAge = 12 * time.Hour

type signInPage struct {
	// Provider and ProviderURL are set if people can sign on.
	Provider, ProviderURL string
	Next, Error           string
}

func offerSignIn(v *visit) (page, error) {
	next := localPath(v.Query("next"))
	if v.Relayed {
		return page{redirect: next}, nil
	}
	return signInForm(v, next, "")
}

func signInForm(v *visit, next, why string) (page, error) {
	signOn, err := get[api.SignOn](v, api.GetSignOn, nil)
	body := signInPage{Provider: signOn.Provider, ProviderURL: withQuery(api.PathSignOn, values("next", next)), Next: next, Error: why}
	return page{template: "signin", Title: "Sign in", Body: body}, err
}

func signIn(v *visit) (page, error) {
	next := localPath(v.request.PostFormValue("next"))
	v.secret = strings.TrimSpace(v.request.PostFormValue("token"))
	// A token as `token create` prints it also holds the CA, and may not fit a cookie.
	if printed, err := api.DecodeConfig(v.secret); err == nil {
		v.secret = printed.Token
	}
	if err := v.identify(); err != nil {
		status, why := v.explain(err)
		if v.secret == "" {
			why = "paste a token to sign in with"
		}
		v.secret = ""
		form, err := signInForm(v, next, why)
		form.status = status
		return form, err
	}
	v.setCookie(v.secret, int(tokenCookieAge.Seconds()))
	return page{redirect: next}, nil
}

func signOut(v *visit) (page, error) {
	if v.secret != "" && !v.Relayed {
		// If the hub cannot end the session, the cookie stays, so that the person can try again.
		if _, err := post[api.SignedOut](v, api.SignOut, nil); err != nil && transport.StatusOf(err) != http.StatusUnauthorized {
			return page{}, err
		}
	}
	v.setCookie("", -1)
	return page{redirect: "/signin"}, nil
}

func (v *visit) setCookie(secret string, seconds int) {
	http.SetCookie(v.writer, &http.Cookie{
		Name: api.SessionCookie, Value: secret, Path: "/", MaxAge: seconds, Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
}

// localPath returns next if it leads to one of the console's pages, and else the start.
func localPath(next string) string {
	ours := strings.HasPrefix(next, "/w/") || strings.HasPrefix(next, temporalPath+"/")
	// A redirect is cleaned of "..", and a browser reads a backslash as a slash.
	if _, err := url.ParseRequestURI(next); err != nil || !ours || strings.Contains(next, `\`) || strings.Contains(next, "/..") {
		return "/"
	}
	return next
}
