// Package rollout is the model of rollouts. It is pure, so a preview, a rollout
// and a status always agree. It has three things:
//
//   - A [Version] is all that decides a source's assignments: a revision, and the workspace's [Inputs].
//   - A wave is cleared for a version when its gate passes. Each wave has its own [Clearance].
//   - A [Pin] holds some bundles on some clusters at what they had before a version.
//
// [History.Should] says which versions a cluster is at, and [History.Want] what
// it runs there. The kinds of rollout differ only in their [Traits].
package rollout
