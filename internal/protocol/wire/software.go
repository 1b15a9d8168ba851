package wire

// Software is what a release consists of.
type Software struct {
	// Chart and ChartVersion are empty for a bundle that is only manifests.
	Chart        string `json:"chart,omitempty"`
	ChartVersion string `json:"chartVersion,omitempty"`
	// Images are those that its objects name, sorted. Hooks are not among its
	// objects. One entry "***" stands for all that may be made from a secret.
	Images []string `json:"images,omitempty"`
	// Stateful counts its StatefulSets and claims, and its custom resources that own a claim, unless uninstalling it would leave them running.
	Stateful int `json:"stateful,omitempty"`
}
