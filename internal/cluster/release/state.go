package release

import (
	"slices"

	helmrelease "helm.sh/helm/v3/pkg/release"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// SecretSelector is the label selector of Helm's release Secrets.
const SecretSelector = "owner=helm"

// ReleaseOf returns the release that a Secret holds a revision of, if it holds one.
func ReleaseOf(secret *metav1.ObjectMeta) (assignment.Release, bool) {
	return assignment.Release{Namespace: secret.Namespace, Name: record.Name(secret)}, record.Revision(secret) > 0
}

// State is what the metadata of a release's Secrets says. The zero State is a
// release that does not exist.
type State struct {
	// Revision is the newest Helm revision, and Status is Helm's word for it,
	// such as "deployed", "failed" or "pending-upgrade".
	Revision int
	Status   string
	// Deployed is the newest deployed revision, or zero.
	Deployed int
	// Source and Bundle own the release. They are empty if it is not Slipway's.
	Source, Bundle string
	// Generation wrote the newest revision. Created is the generation in which
	// Slipway installed the release, or zero if it was adopted.
	Generation, Created int64
	// ServiceAccount is the account that the release was last written as.
	ServiceAccount string
	// Digest is the assignment's and Hash is Input.Hash, both of the deployed
	// revision. They are empty if someone else made that revision.
	Digest, Hash digest.Digest
	// Leftovers counts the objects that wait for a later Apply or Uninstall.
	Leftovers int

	// secrets is oldest first. It is a pointer so that a State can be compared.
	secrets *[]*metav1.ObjectMeta
	// untidy means that an older revision has yet to be marked superseded or failed.
	untidy bool
}

// StateOf reads the state of one release from the metadata of all its Secrets,
// in any order. It needs their names, labels, annotations and resource versions.
func StateOf(secrets []*metav1.ObjectMeta) State {
	secrets = slices.DeleteFunc(slices.Clone(secrets), func(m *metav1.ObjectMeta) bool { return record.Revision(m) == 0 })
	if len(secrets) == 0 {
		return State{}
	}
	slices.SortFunc(secrets, func(a, b *metav1.ObjectMeta) int { return record.Revision(a) - record.Revision(b) })

	latest := secrets[len(secrets)-1]
	stamp := record.StampOf(latest)
	s := State{
		Revision: record.Revision(latest), Status: record.Status(latest).String(),
		Source: stamp.Source, Bundle: stamp.Bundle, ServiceAccount: stamp.ServiceAccount,
		Generation: stamp.Generation, Created: stamp.Created,
		Leftovers: record.Leftovers(latest), secrets: &secrets,
	}
	for _, secret := range secrets {
		if record.Status(secret) == helmrelease.StatusDeployed {
			deployed := record.StampOf(secret)
			s.Deployed, s.Digest, s.Hash = record.Revision(secret), deployed.Digest, deployed.Hash
		}
		s.untidy = s.untidy || secret != latest && unfinished(record.Status(secret))
	}
	return s
}

// unfinished reports whether a status is one that no revision keeps once a later one is deployed.
func unfinished(status helmrelease.Status) bool {
	return status.IsPending() || status == helmrelease.StatusDeployed || status == helmrelease.StatusUninstalling
}

func stateOf(history record.History) State {
	secrets := make([]*metav1.ObjectMeta, len(history))
	for i, r := range history {
		secrets[i] = r.Meta.DeepCopy()
	}
	return StateOf(secrets)
}

// Holds reports whether Apply would find nothing to do, leftovers aside: the
// newest revision is deployed, with in's hash, source, bundle and digest. It
// does not read in.Content.
func (s State) Holds(in Input) bool {
	if s.untidy || !s.labelled(in) {
		return false
	}
	hash, err := in.Hash()
	return err == nil && s.runs(hash)
}

// DigestFor returns the deployed revision's assignment, or nothing if the release is not the source's.
func (s State) DigestFor(source string) digest.Digest {
	if s.Source != source {
		return ""
	}
	return s.Digest
}

// runs reports whether the hash is deployed, with no attempt at anything else since.
func (s State) runs(hash digest.Digest) bool {
	return s.Deployed == s.Revision && s.Hash == hash
}

func (s State) labelled(in Input) bool {
	return s.Source == in.Source && s.Bundle == in.Bundle && s.Digest == in.Digest
}

// stampFor returns the stamp of a revision that in writes over this state.
func (s State) stampFor(in Input, hash digest.Digest, revision int) record.Stamp {
	stamp := record.Stamp{
		Source: in.Source, Bundle: in.Bundle, ServiceAccount: in.Spec.ServiceAccount,
		Generation: in.Generation, Digest: in.Digest, Hash: hash, Revision: revision,
	}
	switch {
	case s.Revision == 0 || s.Status == helmrelease.StatusUninstalled.String():
		stamp.Created = in.Generation
	case s.Source == in.Source:
		stamp.Created = s.Created
	}
	return stamp
}

// removable reports whether a source's removal is meant for the release as it now stands.
func (s State) removable(source string, removal assignment.Removal) bool {
	return s.Source == source && s.Generation <= removal.Generation && s.Created >= removal.CreatedSince
}
