package native

import (
	"context"
	"errors"
	"sync"

	"skilld/sandbox"
	"skilld/sandbox/internal/hardening"
	"skilld/sandbox/internal/hostuser"
	"skilld/sandbox/internal/machine"
	"skilld/sandbox/internal/supervise"
	"skilld/sandbox/native/internal/cgroup"
	"skilld/sandbox/native/internal/remote"
	"skilld/sandbox/native/internal/stub"
)

// New returns the backend. It looks at the host on first use.
func New() sandbox.Backend { return &backend{findCgroups: cgroup.Find} }

type backend struct {
	findCgroups func(context.Context) (*cgroup.Tree, error)

	once     sync.Once
	err      error
	features sandbox.Features
	cgroups  *cgroup.Tree // nil where a watchdog enforces limits
	user     hostuser.User
	filter   func() (hardening.Filter, error)
	idmaps   hostuser.Idmaps
	zygotes  zygotes
}

func (b *backend) Features(ctx context.Context) (sandbox.Features, error) {
	// One caller's cancellation must not decide for all later ones.
	b.once.Do(func() { b.err = b.inspectHost(context.WithoutCancel(ctx)) })
	return b.features, b.err
}

func (b *backend) inspectHost(ctx context.Context) (err error) {
	if err := checkKernel(); err != nil {
		return err
	}
	if b.user, err = hostuser.Choose(); err != nil {
		return unavailable(err)
	}
	b.idmaps.Variable = stub.Variable
	b.zygotes.start = func(z *zygote) error { return z.startAs(b.user) }
	b.features.Proxy, b.features.Attach = true, true
	var absent []string
	if b.cgroups, b.features.Cgroups = b.findCgroups(ctx); b.cgroups != nil {
		b.features.EnforcedBy = b.cgroups.Name()
		b.cgroups.Sweep()
	} else {
		b.features.EnforcedBy = "watchdog"
		// These hold memory that belongs to no process, which a watchdog cannot count.
		absent = []string{"memfd_create", "memfd_secret", "shmget", "msgget"}
	}
	b.filter = sync.OnceValues(func() (hardening.Filter, error) { return hardening.SeccompFilter(absent...) })
	go b.filter()         //nolint:errcheck // it keeps its result for the first sandbox
	go machine.ThisHost() //nolint:errcheck // likewise
	b.features.Views = hostuser.CheckFUSE()
	return nil
}

func (b *backend) Prepare(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	if _, err := b.Features(ctx); err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		s := &nativeSandbox{backend: b, mounts: spec.Mounts, views: supervise.NewViews()}
		err := s.build(ctx, spec)
		if err == nil {
			return s, nil
		}
		s.Close()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		// A zygote or template that was killed or has stalled is replaced. A view can be
		// served only once.
		if !errors.Is(err, remote.ErrGone) || s.servesViews || attempt == 3 {
			return nil, err
		}
	}
}

func (b *backend) Close() error {
	b.zygotes.close()
	b.idmaps.Close()
	return nil
}
