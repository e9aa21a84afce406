package daemon

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/state"
	"skilld/daemon/internal/support"
	"skilld/images"
	"skilld/internal/refusal"
	"skilld/mounts"
	"skilld/sandbox"
)

// prepared is a sandbox that is ready for its one run.
type prepared struct {
	outfit
	built
}

// outfit is what a sandbox has besides its mount plan. It is cheap to find, so
// each run finds its own.
type outfit struct {
	backend  string
	features sandbox.Features
	image    *images.Image
	env      grants.Env
	// extras are skilld's own read-only mounts, which rules do not govern.
	extras   []sandbox.Mount
	packages []*images.Packages
	// pythonStartUp asks for the sitecustomize.py of package support.
	pythonStartUp bool
}

// built is the slow part, which can be made ahead.
type built struct {
	plan *mounts.Plan
	box  sandbox.Sandbox
}

// prepare gives the run a sandbox, and a throwaway if it has no workspace.
func (r *run) prepare(ctx context.Context) error {
	layout, err := r.snap.Layout(r.skillView, r.settings, r.workspace, r.dir())
	if err == nil && r.workspace != nil {
		layout.Workspace.Home, err = r.privateHome()
	}
	if err != nil {
		return refusal.HostError{Err: err}
	}
	return r.service.backends.use(func(b *backend) error {
		p, err := r.outfitOn(ctx, b, r.settings.Image, func(p *prepared) error { return r.equip(ctx, b, p) })
		if err != nil {
			return err
		}
		r.order = r.newOrder(b, p, layout)
		if p.built, err = r.claimOrBuild(ctx, *r.order); err != nil {
			_ = p.release()
			return err
		}
		r.prepared = p
		r.service.backends.chosen.Store(b)
		return nil
	})
}

func (r *run) claimOrBuild(ctx context.Context, o order) (_ built, err error) {
	if p := r.service.claim(ctx, &o); p != nil {
		if p.throwaway != nil {
			r.workspace, r.record.RunID = p.throwaway, p.throwaway.Name
		}
		return p.built, nil
	}
	if r.request.Workspace == "" {
		if r.workspace == nil {
			if r.workspace, err = r.service.state.Workspaces.Ephemeral(r.caller.Profile, r.record.RunID); err != nil {
				return built{}, err
			}
		}
		o.layout.Workspace = state.FoldersOf(r.workspace)
	}
	return build(ctx, o.backend, o.outfit, o.layout)
}

// equip adds the mounts and variables that go with the run's skill and grants.
func (r *run) equip(ctx context.Context, b *backend, p *prepared) (err error) {
	if r.network != nil {
		if err := r.service.attachNetwork(r.network, p); err != nil {
			return err
		}
	}
	if r.unprepared, err = r.attachPackages(ctx, b, p, r.wanted, r.snap.Config.Dependencies.OnFirstUse); err != nil {
		return err
	}
	for _, set := range p.packages {
		r.record.Packages = append(r.record.Packages, set.ID)
	}
	if r.skill != nil {
		p.env["SKILL_DIR"] = r.skill.ContainerDir
		// After a colon, the rest of the name would be a folder in the workspace.
		if !strings.Contains(r.skill.ContainerDir, ":") {
			p.env.Prepend("PYTHONPATH", ":", r.skill.ContainerDir)
		}
		if err := r.service.startSafely(p, r.skill, r.commands, r.guarded()); err != nil {
			return err
		}
	}
	if !p.pythonStartUp {
		return nil
	}
	p.env.Prepend("PYTHONPATH", ":", support.Dir)
	return r.service.addSupport(p, nil)
}

// prepareOn makes a sandbox for skilld's own use.
func (s *Session) prepareOn(ctx context.Context, b *backend, image string, layout mounts.Layout, equip func(*prepared) error) (*prepared, error) {
	p, err := s.outfitOn(ctx, b, image, equip)
	if err != nil {
		return nil, err
	}
	if p.built, err = build(ctx, b, p.outfit, layout); err != nil {
		_ = p.release()
		return nil, err
	}
	return p, nil
}

// outfitOn calls equip once the image is known, to add to the sandbox.
func (s *Session) outfitOn(ctx context.Context, b *backend, image string, equip func(*prepared) error) (_ *prepared, err error) {
	p := &prepared{outfit: outfit{backend: b.name}}
	if p.features, err = featuresOf(s.snap, ctx, b); err != nil {
		return nil, err
	}
	if p.image, err = s.imageFor(b, image); err != nil {
		return nil, err
	}
	p.env = grants.NewEnv(p.image.Env)
	if err := equip(p); err != nil {
		_ = p.release()
		return nil, err
	}
	return p, nil
}

func build(ctx context.Context, b *backend, o outfit, layout mounts.Layout) (_ built, err error) {
	layout.NoGate = o.features.Views
	var planned []sandbox.Mount
	plan, err := mounts.New(layout)
	if err == nil {
		planned, err = plan.Mounts()
	}
	if err != nil {
		return built{}, planError(err)
	}
	// The extras come first, so that an operator's mount at the same path wins.
	spec := sandbox.Spec{Image: o.image.Root, Mounts: slices.Concat(o.extras, planned), Later: plan.Later()}
	spec.Image.Entries = append(slices.Clip(spec.Image.Entries), sandbox.Entry{Path: layout.SkillsPath})
	box, err := b.Prepare(ctx, spec)
	return built{plan, box}, err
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
	if refusal.Code(err) == refusal.GateUnavailable {
		return err
	}
	return refusal.HostError{Err: err}
}

func featuresOf(g *state.Snapshot, ctx context.Context, b *backend) (sandbox.Features, error) {
	features, err := b.Features(ctx)
	if err == nil && g.Config.RequireCgroups && features.Cgroups != nil {
		err = refusal.Unavailable.Errorf("cgroups_required", "`require_cgroups` is set, and there is no cgroup to enforce limits: %w", features.Cgroups)
	}
	return features, err
}

func (s *Session) imageFor(b *backend, name string) (*images.Image, error) {
	switch {
	case name != images.HostName:
	case b.name == nativeBackend:
		return s.snap.HostImage()
	case s.snap.Config.Overrides.Image == images.HostName:
		return nil, refusal.Invalid.Errorf("invalid_image", "only the native backend can show the host's programs; give the %s backend an OCI image", b.name)
	default:
		name = images.Default
	}
	return s.service.state.Images.Get(name)
}

// discard takes a sandbox down, off the request's path.
func (s *Service) discard(p *prepared) {
	s.background.Go(func() {
		if s.options.LongLived {
			time.Sleep(answerFirst)
		}
		if err := p.close(); err != nil {
			s.state.Log.Warn("cannot remove a sandbox", "backend", p.backend, "error", err)
		}
	})
}
