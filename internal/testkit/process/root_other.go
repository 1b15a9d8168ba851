//go:build !linux

package process

import "syscall"

// inUserNamespace does nothing: only Linux has them. The server then says that it does not run as root.
func inUserNamespace(*syscall.SysProcAttr) {}
