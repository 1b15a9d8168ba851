package rollout

import "strconv"

// SourceID names a source.
type SourceID struct {
	Workspace string `json:"workspace"`
	Name      string `json:"source"`
}

// Rollout names one of the source's rollouts.
func (s SourceID) Rollout(number int) ID { return ID{SourceID: s, Number: number} }

// ID names a rollout.
type ID struct {
	SourceID
	Number int `json:"number"`
}

// String is such as shop/7.
func (id ID) String() string { return id.Name + "/" + strconv.Itoa(id.Number) }

// Wave names one of the rollout's waves by its index.
func (id ID) Wave(index int) WaveID { return WaveID{Rollout: id, Wave: index} }

// WaveID names a wave of a rollout.
type WaveID struct {
	Rollout ID  `json:"rollout"`
	Wave    int `json:"wave"`
}

// MemberID names a cluster of a rollout. Members are numbered from zero, in the order of their waves.
type MemberID struct {
	Rollout ID  `json:"rollout"`
	Index   int `json:"index"`
}
