// Package sandbox is the contract between skilld and its backends.
//
// A backend is handed a declarative [Spec] and knows nothing of skills or
// rules. It works in two steps. [Backend.Prepare] does all that is slow, and
// can be called ahead of any request. [Sandbox.Run] starts one process in the
// result, once. When that process exits, all that it started ends. A backend
// that cannot keep some part of a Spec or of [Limits] returns an error.
//
// The process has no capabilities, is root neither inside nor on the host, and
// has only a loopback interface. All is read-only except writable mounts and
// /dev/shm.
//
// Two words recur. A sandbox's init is its pid 1, which is skilld's own code and
// the parent of the script. A [View] is a FUSE file system that is mounted in
// place of a host folder, so that skilld decides on each access.
package sandbox

import "skilld/sandbox/internal/contract"

// The types are documented in full in skilld/sandbox/internal/contract.
type (
	Backend  = contract.Backend  // makes sandboxes
	Features = contract.Features // what a backend can do on this host
	Sandbox  = contract.Sandbox  // prepared, and runs one process

	Spec      = contract.Spec // a sandbox's file system: an image and mounts
	Image     = contract.Image
	Entry     = contract.Entry // a file or folder of an image
	Mount     = contract.Mount
	MountKind = contract.MountKind
	View      = contract.View // a FUSE file system that skilld serves

	Process = contract.Process // what a sandbox runs
	Limits  = contract.Limits
	Result  = contract.Result
	Status  = contract.Status // what ended a run
	Usage   = contract.Usage

	MissingProgramError = contract.MissingProgramError
)

// The kinds of mount, the statuses, the proxy's address and the process's identity.
const (
	Bind, Pin, Hide = contract.Bind, contract.Pin, contract.Hide

	OK, Failed, Canceled            = contract.OK, contract.Failed, contract.Canceled
	Timeout, OutOfMemory, DiskLimit = contract.Timeout, contract.OutOfMemory, contract.DiskLimit

	ProxyPort, ProxyConnections = contract.ProxyPort, contract.ProxyConnections
	UID, GID, Home              = contract.UID, contract.GID, contract.Home
)
