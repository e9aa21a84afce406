package daemon

import (
	"context"
	"errors"
	"slices"

	"skilld/daemon/internal/support"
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

	env variables
	// extras are skilld's own read-only mounts, which rules do not govern.
	extras   []sandbox.Mount
	packages []*images.Packages
	// pythonStartUp asks for the sitecustomize.py of package support.
	pythonStartUp bool
}

func (r *run) prepare(ctx context.Context) error {
	layout, err := r.layout(r.skillView, r.settings, r.workspace, r.dir())
	if err != nil {
		return hostError{err}
	}
	if layout.Workspace.Home, err = r.privateHome(); err != nil {
		return hostError{err}
	}
	return r.service.backends.use(func(b *backend) error {
		equip := func(p *prepared) error { return r.equip(ctx, b, p) }
		if r.prepared, err = r.prepareOn(ctx, b, r.settings.Image, layout, equip); err == nil {
			r.service.backends.chosen.Store(b)
		}
		return err
	})
}

// equip adds the mounts and variables that go with the run's skill and grants.
func (r *run) equip(ctx context.Context, b *backend, p *prepared) (err error) {
	if r.network != nil {
		if err := r.network.attach(r.service, p); err != nil {
			return err
		}
	}
	if r.unprepared, err = r.attachPackages(ctx, b, p, r.wanted, r.Dependencies.OnFirstUse); err != nil {
		return err
	}
	for _, set := range p.packages {
		r.record.Packages = append(r.record.Packages, set.ID)
	}
	if r.skill != nil {
		p.env["SKILL_DIR"] = r.skill.ContainerDir
		p.env.prepend("PYTHONPATH", ":", r.skill.ContainerDir)
		if err := r.service.startSafely(p, r.skill, r.commands, r.guarded()); err != nil {
			return err
		}
	}
	if !p.pythonStartUp {
		return nil
	}
	p.env.prepend("PYTHONPATH", ":", support.Dir)
	return r.service.addSupport(p, nil)
}

// prepareOn calls equip once the image is known, to add to the sandbox.
func (s *Session) prepareOn(ctx context.Context, b *backend, image string, layout mounts.Layout, equip func(*prepared) error) (_ *prepared, err error) {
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
	defer func() {
		if err != nil {
			_ = p.release()
		}
	}()
	p.env = baseVariables(p.image.Env)
	if err := equip(p); err != nil {
		return nil, err
	}
	// They come first, so that an operator's mount at the same path wins.
	spec.Mounts = append(p.extras, spec.Mounts...)
	spec.Image = p.image.Root
	spec.Image.Entries = append(slices.Clip(spec.Image.Entries), sandbox.Entry{Path: s.SkillsPath})
	if p.box, err = b.Prepare(ctx, spec); err != nil {
		return nil, err
	}
	return p, nil
}

// release lets the image and the packages be deleted again.
func (p *prepared) release() error {
	err := p.image.Close()
	for _, set := range p.packages {
		err = errors.Join(err, set.Close())
	}
	return err
}

func (p *prepared) close() error { return errors.Join(p.box.Close(), p.release()) }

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
		if err := p.close(); err != nil {
			s.log.Warn("cannot remove a sandbox", "backend", p.backend, "error", err)
		}
	})
}
