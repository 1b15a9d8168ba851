package access

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

const (
	// maxNesting is how deep in objects a claim is found, as Keycloak's realm_access.roles is.
	maxNesting = 3
	maxName    = 128
)

// Claims are those of an identity token, as text. One that is no list has one value.
// A claim within an object is named by its path, with dots.
type Claims map[string][]string

// ParseClaims reads a token's JSON. It leaves out an email that the provider has not verified.
func ParseClaims(data []byte) (Claims, error) {
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&object); err != nil {
		return nil, fmt.Errorf("read the claims: %w", err)
	}
	claims := Claims{}
	for name, value := range object {
		// It says where to fetch other claims, and may hold an access token.
		if name != "_claim_sources" {
			claims.add(name, value, 1)
		}
	}
	if claims.One("email_verified") != "true" {
		delete(claims, "email")
	}
	return claims, nil
}

func (c Claims) add(name string, value any, depth int) {
	switch value := value.(type) {
	case string:
		c[name] = append(c[name], value)
	case json.Number:
		c[name] = append(c[name], value.String())
	case bool:
		c[name] = append(c[name], strconv.FormatBool(value))
	case []any:
		for _, item := range value {
			c.add(name, item, maxNesting)
		}
	case map[string]any:
		for key, inner := range value {
			if depth < maxNesting {
				c.add(name+"."+key, inner, depth+1)
			}
		}
	}
}

// One returns the value of a claim that has exactly one, and else nothing.
func (c Claims) One(name string) string {
	if len(c[name]) != 1 {
		return ""
	}
	return c[name][0]
}

// GroupsLeftOut reports whether the provider says that a person has too many groups to list, as Entra does beyond 200.
func (p Provider) GroupsLeftOut(claims Claims) bool {
	return len(p.Groups(claims)) == 0 && (claims.One("_claim_names."+p.GroupsClaim()) != "" || claims.One("hasgroups") == "true")
}

// NameOf returns what the audit log and rollouts call the holder of some claims, such as corp:dev@example.com
// or github:acme/shop#4711. No token's name has a colon. The name is only shown: identity is the issuer and sub.
func (p Provider) NameOf(claims Claims) string {
	var name string
	switch {
	case p.People == nil:
		name = cmp.Or(claims.One("repository"), claims.One("project_path"))
		if run := cmp.Or(claims.One("run_id"), claims.One("job_id")); name != "" && run != "" {
			name += "#" + run
		}
	case p.People.NameClaim != "":
		name = claims.One(p.People.NameClaim)
	default:
		name = cmp.Or(claims.One("email"), claims.One("preferred_username"))
	}
	return p.Name + ":" + OneWord(cmp.Or(name, claims.One("sub")))
}

// OneWord makes a claim's value short, and unable to pass for other text around it.
func OneWord(value string) string {
	visible := func(r rune) rune {
		if !unicode.IsGraphic(r) || unicode.IsSpace(r) {
			return '_'
		}
		return r
	}
	return fmt.Sprintf("%.*s", maxName, strings.Map(visible, value))
}
