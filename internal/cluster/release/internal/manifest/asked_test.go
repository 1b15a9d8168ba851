package manifest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhatARequestWouldRead(t *testing.T) {
	for path, want := range map[string]string{
		"/api/v1":                                   "nothing",
		"/apis/apps/v1":                             "nothing",
		"/api/v1/secrets":                           "secrets in ",
		"/api/v1/namespaces":                        "namespaces in ",
		"/api/v1/namespaces/shop":                   "namespaces in shop",
		"/api/v1/namespaces/shop/secrets/a":         "secrets in shop",
		"/apis/apps/v1/namespaces/shop/deployments": "deployments.apps in shop",
		"/apis/bus.test/v1/namespaces/shop":         "namespaces.bus.test in ",
		"/api/v1/namespaces/shop/../bank/secrets":   " in ",
		"/metrics":                                  " in ",
	} {
		got := "nothing"
		if asked, reads := lookupAt(path); reads {
			got = asked.Resource.String() + " in " + asked.Namespace
		}
		assert.Equal(t, want, got, path)
	}
}
