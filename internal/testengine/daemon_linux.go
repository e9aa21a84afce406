package testengine

import "syscall"

// attributes keep an engine off the machine's network and firewall, and end it
// if the test dies.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGTERM}
}
