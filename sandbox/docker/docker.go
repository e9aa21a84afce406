// Package docker is the backend that runs each sandbox as a container of a local
// Docker engine, 20.10 or later. The engine is found by DOCKER_HOST, or else by
// the current Docker context.
//
// A container's init is the running binary; on Linux, importing this
// package is all that a program has to do for that.
package docker

import (
	"github.com/hashicorp/go-hclog"

	"skilld/sandbox"
	"skilld/sandbox/internal/engine"
)

// Options configure the backend.
type Options struct {
	// StateDir is a private folder that the engine can see at the same path.
	StateDir string
	// Runtime names one of the engine's OCI runtimes. Empty means its default.
	Runtime string
	// Logger may be nil.
	Logger hclog.Logger
}

// New returns the backend. It looks for the engine on first use.
func New(o Options) sandbox.Backend {
	return engine.New("docker", &driver{runtime: o.Runtime}, o.StateDir, o.Logger)
}
