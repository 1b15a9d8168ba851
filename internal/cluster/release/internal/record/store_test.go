package record

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestHistory(t *testing.T) {
	for _, c := range []struct {
		statuses          string
		limit             int
		inEffect, surplus []int
	}{
		{"", 2, nil, nil},
		{"superseded superseded deployed", 2, []int{3}, []int{1}},
		{"superseded deployed failed failed pending-upgrade", 2, []int{2, 3, 4, 5}, []int{1, 3, 4}},
		{"deployed failed", 1, []int{1, 2}, nil},
		{"failed failed pending-install", 2, []int{1, 2, 3}, []int{1}},
		{"deployed deployed", 1, []int{2}, []int{1}},
		{"superseded uninstalling", 2, []int{2}, nil},
		{"superseded uninstalled", 2, nil, nil},
		{"uninstalled failed", 2, []int{2}, nil},
		// The helm CLI marks a failed revision superseded when a rollback fails too.
		{"deployed superseded failed", 3, []int{1, 2, 3}, nil},
	} {
		var history History
		for i, status := range strings.Fields(c.statuses) {
			history = append(history, &Record{Meta: metav1.ObjectMeta{
				Name:   secretName("web", i+1),
				Labels: map[string]string{"owner": "helm", "name": "web", "version": strconv.Itoa(i + 1), "status": status},
			}})
		}
		assert.Equal(t, c.inEffect, revisions(history.InEffect()), c.statuses)
		assert.Equal(t, c.surplus, revisions(history.Surplus(c.limit)), c.statuses)
	}
}

func revisions(history History) (numbers []int) {
	for _, r := range history {
		numbers = append(numbers, Revision(&r.Meta))
	}
	return numbers
}
