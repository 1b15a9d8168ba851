package gitea

import (
	"context"
	"fmt"
	"net/http"

	"github.com/slipway-cd/slipway/internal/testkit/process"
)

// AddUser makes an account whose password is Password, and whose verified address is NAME@example.com.
func (s *Server) AddUser(name string) error {
	return process.Run(s.spec("admin", "user", "create", "--username", name, "--password", Password,
		"--email", name+"@example.com", "--must-change-password=false"))
}

// AddTeam makes an organisation with a team. Its members are then in the group ORGANISATION:TEAM.
func (s *Server) AddTeam(ctx context.Context, organisation, team string, members ...string) error {
	if err := s.post(ctx, "/orgs", map[string]any{"username": organisation}); err != nil {
		return err
	}
	var made struct{ ID int }
	body := map[string]any{"name": team, "permission": "read", "units": []string{"repo.code"}}
	if err := s.call(ctx, http.MethodPost, "/orgs/"+organisation+"/teams", body, &made); err != nil {
		return err
	}
	for _, member := range members {
		if err := s.call(ctx, http.MethodPut, fmt.Sprintf("/teams/%d/members/%s", made.ID, member), nil, nil); err != nil {
			return err
		}
	}
	return nil
}

// AddClient registers an OpenID Connect client.
func (s *Server) AddClient(ctx context.Context, redirectURL string) (id, secret string, err error) {
	var made struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}
	body := map[string]any{"name": "Slipway", "confidential_client": true, "redirect_uris": []string{redirectURL}}
	err = s.call(ctx, http.MethodPost, "/user/applications/oauth2", body, &made)
	return made.ID, made.Secret, err
}
