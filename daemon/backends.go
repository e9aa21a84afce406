package daemon

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"skilld/daemon/internal/config"
	"skilld/internal/refusal"
	"skilld/sandbox"
	"skilld/sandbox/containerd"
	"skilld/sandbox/docker"
	"skilld/sandbox/native"
)

const nativeBackend = "native"

type backend struct {
	name string
	sandbox.Backend
}

// backends chooses where scripts run.
type backends struct {
	all        []*backend
	candidates []*backend // those that the configuration allows, the preferred first
	chosen     atomic.Pointer[backend]
	log        hclog.Logger
}

func newBackends(cfg *config.Config, state string, log hclog.Logger) (*backends, error) {
	b := &backends{log: log, all: []*backend{
		{nativeBackend, native.New()},
		{"docker", docker.New(docker.Options{StateDir: state, Runtime: cfg.Runtime, Logger: log})},
		{"containerd", containerd.New(containerd.Options{StateDir: state, Runtime: cfg.Runtime, Logger: log})},
	}}
	// The native backend has no OCI runtime, and must not stand in for a stronger one.
	b.candidates = slices.DeleteFunc(slices.Clone(b.all), func(c *backend) bool {
		return cfg.Backend != "auto" && cfg.Backend != c.name || cfg.Runtime != "" && c.name == nativeBackend
	})
	switch {
	case len(b.candidates) > 0:
		return b, nil
	case cfg.Backend == nativeBackend:
		return nil, refusal.Invalid.Errorf("invalid_config", "`runtime: %s` needs the docker or containerd backend", cfg.Runtime)
	}
	return nil, refusal.Invalid.Errorf("invalid_config", "there is no backend %q; use auto, native, docker or containerd", cfg.Backend)
}

// use calls try on each candidate until one is not unavailable. Once a backend
// has made a sandbox it is the only candidate, so that runs do not wander
// between images.
func (b *backends) use(try func(*backend) error) error {
	if chosen := b.chosen.Load(); chosen != nil {
		return try(chosen)
	}
	var causes []string
	for _, c := range b.candidates {
		err := try(c)
		if refusal.Code(err) == refusal.BackendUnavailable && len(b.candidates) > 1 {
			causes = append(causes, err.Error())
			continue
		}
		if len(causes) > 0 && err != nil {
			return fmt.Errorf("%w (using %s, because %s)", err, c.name, causes[0])
		}
		if len(causes) > 0 {
			b.log.Warn("falling back to the "+c.name+" backend", "because", strings.Join(causes, "; "))
		}
		return err
	}
	return refusal.Unavailable.Errorf("backend_unavailable", "no backend works here:\n%s", strings.Join(causes, "\n"))
}

func (b *backends) close() (err error) {
	for _, c := range b.all {
		err = errors.Join(err, c.Close())
	}
	return err
}
