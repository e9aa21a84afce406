// Package etc owns the made-up files that tell a sandbox who and where it is.
package etc

import (
	"fmt"

	"skilld/sandbox"
)

// The sandbox's names.
const (
	Hostname = "skilld\n"
	Hosts    = "127.0.0.1\tlocalhost skilld\n::1\tlocalhost ip6-localhost ip6-loopback\n"
)

// MachineID is the same in all sandboxes, so it tells nothing of the host.
const MachineID = "736b696c6c64736b696c6c6400000000\n"

// User is the sandbox's line of /etc/passwd.
func User(shell string) string {
	return fmt.Sprintf("skill:x:%d:%d:skill:%s:%s\n", sandbox.UID, sandbox.GID, sandbox.Home, shell)
}

// Group is the sandbox's line of /etc/group.
func Group() string {
	return fmt.Sprintf("skill:x:%d:\n", sandbox.GID)
}
