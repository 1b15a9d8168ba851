// Package version tells which build of Slipway is running.
package version

import "runtime/debug"

// version is set by the linker, for archives and images.
var version string

// String returns the version that the build was given, else the module's as the
// Go toolchain recorded it, else "devel".
func String() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
