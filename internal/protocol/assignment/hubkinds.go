package assignment

// ForHub reports whether the objects of an API group are settings of the hub: Slipway's own, and Fleet's.
func ForHub(group string) bool { return group == "slipway.dev" || group == "fleet.cattle.io" }

// ForHubFix is for whoever sends such an object to a cluster.
const ForHubFix = "to apply it to the hub, an admin lists the workspaces that the source may write in its spec.manages"
