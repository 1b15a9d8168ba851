package api

import (
	"net/url"
	"strconv"
)

// Pages gives the paths of one workspace's pages in the console. Notifications hold them, so they stay as they are.
type Pages string

// Home is the page of what needs a person.
func (p Pages) Home() string { return "/w/" + url.PathEscape(string(p)) }

// Source is a source's page.
func (p Pages) Source(name string) string { return p.Home() + "/sources/" + url.PathEscape(name) }

// Rollout is a rollout's page.
func (p Pages) Rollout(source string, number int) string {
	return p.Home() + "/rollouts/" + url.PathEscape(source) + "/" + strconv.Itoa(number)
}

// Cluster is a cluster's page.
func (p Pages) Cluster(name string) string { return p.Home() + "/clusters/" + url.PathEscape(name) }
