// Package native is the embedded backend: Linux namespaces, seccomp and cgroups,
// with no engine, image store or root. It needs Linux 5.14.
//
// A sandbox is forked, which spares it the binary's start-up and most mounts:
//
//	zygote             this binary, started again; it alone sees the host's files
//	  template         a root with the read-only mounts that many sandboxes share
//	    init           pid 1 of one sandbox: its cgroup, namespaces and other mounts
//	      script       confined, and waiting for the command
//
// All four are stubs, which make the system calls that they are sent and decide
// nothing. The code in this package runs in skilld, and writes those calls as
// programs (package remote). Prepare goes as far as the waiting script. Run sets
// the limits, sends the exec, and leaves the rest to package supervise.
//
// Importing this package is all that a binary has to do to serve as the zygote.
package native
