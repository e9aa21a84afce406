// Package containerd is the backend that runs each sandbox as a container of a
// local containerd, 1.6 or later. It is found by CONTAINERD_ADDRESS, and
// CONTAINERD_NAMESPACE and CONTAINERD_SNAPSHOTTER apply as they do to ctr.
//
// A container's init is the running binary; importing this package is
// all that a program has to do for that.
package containerd

import "github.com/hashicorp/go-hclog"

// Options configure the backend.
type Options struct {
	// StateDir is a private folder that the engine can see at the same path.
	StateDir string
	// Runtime is the name of a shim, such as io.containerd.kata.v2, or the name or
	// path of a program that acts like runc. Empty means runc.
	Runtime string
	// Logger may be nil.
	Logger hclog.Logger
}
