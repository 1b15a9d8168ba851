package kube

import (
	"net/http"
	"sync"
	"time"
)

const (
	// slowRead is far more than a distant API server needs, and far less than etcd's timeout.
	slowRead = time.Second
	// strainedAt is by how many slow reads must lead quick ones. One slow API or one large list does not get there.
	strainedAt = 4
)

// Strained reports whether the API server has lately been slow to answer. It
// goes by reads, which no admission webhook holds up.
func (c *Clients) Strained() bool { return c.strain.high() }

// strain times the reads that pass through it.
type strain struct {
	next http.RoundTripper

	mu sync.Mutex
	// lead is that of slow reads over quick ones, from zero to twice strainedAt.
	lead int
}

func (s *strain) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		return s.next.RoundTrip(request)
	}
	began := time.Now()
	response, err := s.next.RoundTrip(request)

	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(began) >= slowRead {
		s.lead = min(s.lead+1, 2*strainedAt)
	} else if err == nil {
		s.lead = max(s.lead-1, 0)
	}
	return response, err
}

func (s *strain) high() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lead >= strainedAt
}
