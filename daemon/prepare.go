package daemon

import (
	"context"
	"errors"
	"slices"

	"skilld/images"
	"skilld/internal/refusal"
	"skilld/mounts"
	"skilld/sandbox"
)

// prepared is a sandbox that is ready for its one run.
type prepared struct {
	backend  string
	features sandbox.Features
	image    *images.Image
	plan     *mounts.Plan
	box      sandbox.Sandbox
}

func (r *run) prepare(ctx context.Context) error {
	layout, err := r.layout(r.skillView, r.settings, r.workspace, r.dir())
	if err != nil {
		return hostError{err}
	}
	return r.service.backends.use(func(b *backend) error {
		if r.prepared, err = r.prepareOn(ctx, b, r.settings.Image, layout); err == nil {
			r.service.backends.chosen.Store(b)
		}
		return err
	})
}

func (s *Session) prepareOn(ctx context.Context, b *backend, image string, layout mounts.Layout) (_ *prepared, err error) {
	p := &prepared{backend: b.name}
	if p.features, err = s.featuresOf(ctx, b); err != nil {
		return nil, err
	}
	layout.NoGate = p.features.Views
	var spec sandbox.Spec
	if p.plan, err = mounts.New(layout); err == nil {
		spec.Mounts, err = p.plan.Mounts()
	}
	if err != nil {
		return nil, planError(err)
	}
	if p.image, err = s.imageFor(b, image); err != nil {
		return nil, err
	}
	spec.Image = p.image.Root
	spec.Image.Entries = append(slices.Clip(spec.Image.Entries), sandbox.Entry{Path: s.SkillsPath})
	if p.box, err = b.Prepare(ctx, spec); err != nil {
		return nil, errors.Join(err, p.image.Close())
	}
	return p, nil
}

// planError lets a caller read which rule cannot be enforced. A plan's other
// errors name host paths.
func planError(err error) error {
	if _, code := refusal.Of(err); code == "gate_unavailable" || code == "rule_unenforceable" {
		return err
	}
	return hostError{err}
}

func (g *generation) featuresOf(ctx context.Context, b *backend) (sandbox.Features, error) {
	features, err := b.Features(ctx)
	if err == nil && g.RequireCgroups && features.Cgroups != nil {
		err = refusal.Unavailable.Errorf("cgroups_required", "`require_cgroups` is set, and there is no cgroup to enforce limits: %w", features.Cgroups)
	}
	return features, err
}

func (s *Session) imageFor(b *backend, name string) (*images.Image, error) {
	switch {
	case name != images.HostName:
	case b.name == nativeBackend:
		return s.hostImage()
	case s.Overrides.Image == images.HostName:
		return nil, refusal.Invalid.Errorf("invalid_image", "only the native backend can show the host's programs; give the %s backend an OCI image", b.name)
	default:
		name = images.Default
	}
	return s.service.images.Get(name)
}

// discard takes a sandbox down, off the request's path.
func (s *Service) discard(p *prepared) {
	s.background.Go(func() {
		if err := errors.Join(p.box.Close(), p.image.Close()); err != nil {
			s.log.Warn("cannot remove a sandbox", "backend", p.backend, "error", err)
		}
	})
}
