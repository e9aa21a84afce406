//go:build !linux

package containerd

import (
	"context"

	"skilld/internal/refusal"
	"skilld/sandbox"
)

// New returns the backend, which on this system refuses all work.
func New(Options) sandbox.Backend { return backend{} }

type backend struct{}

var errNotLinux = refusal.Unavailable.Errorf("backend_unavailable", "the containerd backend needs Linux; use the docker backend")

func (backend) Features(context.Context) (sandbox.Features, error) {
	return sandbox.Features{}, errNotLinux
}

func (backend) Prepare(context.Context, sandbox.Spec) (sandbox.Sandbox, error) {
	return nil, errNotLinux
}

func (backend) Close() error { return nil }
