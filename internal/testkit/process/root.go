package process

import (
	"fmt"
	"os"
	"syscall"
)

const nobody = 65534

// LeaveRoot returns the Confine for a server that does not run as root, and gives that server
// the folder trial.Dir, which must be empty. It returns nil if this process is not root.
// trial is a run that must succeed, such as one that prints the version.
//
// The server runs as nobody. A program that nobody cannot reach, as in root's home, is run in a
// user namespace instead: conda-forge's builds work only where they were installed.
func LeaveRoot(trial Spec) (func(*syscall.SysProcAttr), error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	if err := os.Chown(trial.Dir, nobody, nobody); err != nil {
		return nil, err
	}
	trial.Confine = func(a *syscall.SysProcAttr) { a.Credential = &syscall.Credential{Uid: nobody, Gid: nobody} }
	if Run(trial) == nil {
		return trial.Confine, nil
	}
	if err := os.Chown(trial.Dir, os.Geteuid(), os.Getegid()); err != nil {
		return nil, err
	}
	trial.Confine = inUserNamespace
	if err := Run(trial); err != nil {
		return nil, fmt.Errorf("run the tests as another user, or install the program where any user can run it: %w", err)
	}
	return trial.Confine, nil
}
