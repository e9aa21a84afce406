package provision

import (
	"fmt"
	"maps"

	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/resolve"
	"skilld/daemon/internal/workspace"
	"skilld/mounts"
)

// These serve package warm, which keeps its sandboxes outside the pool: each has a
// process already, so its workspace cannot be attached later.

// Model is what it takes to make a sandbox like one that a run has used.
type Model struct {
	Env    grants.Env
	recipe recipe
}

// Model returns nil if no other run could use such a sandbox.
func (s *Sandbox) Model() *Model {
	if s.recipe.key == (poolKey{}) {
		return nil
	}
	return &Model{Env: s.Env, recipe: s.recipe}
}

// Software names the image and the packages.
func (m *Model) Software() string { return fmt.Sprint(m.recipe.base.Image.Digest, m.recipe.extras) }

// Repeat makes a sandbox after a model. Without files, it has an ephemeral workspace and
// none of the operator's mounts. It is for [Provisioner.Adopt] or [Provisioner.Discard].
func (p *Provisioner) Repeat(m *Model, files bool) (*Sandbox, error) {
	r := m.recipe
	if r.key.workspace = r.layout.Workspace; !files {
		r.key.workspace, r.key.ephemeral, r.layout.Mounts = mounts.Workspace{}, true, nil
	}
	s, err := p.warm(r)
	if err == nil {
		s.Env, s.recipe = m.Env, m.recipe
	}
	return s, err
}

// Adopt gives a repeated sandbox to a run, if it is just what [Provisioner.Provision] would return.
func (p *Provisioner) Adopt(s *Sandbox, spec *resolve.Spec, base *Base, packages Packages, named *workspace.Workspace) bool {
	r, env, err := p.recipeOf(spec, base, packages, named)
	if err != nil {
		return false
	}
	env["PWD"] = spec.Dir
	if r.key != s.recipe.key || r.layout.Workspace != s.recipe.layout.Workspace || !maps.Equal(env, s.Env) || !s.stamp.holds() ||
		s.Ephemeral != nil && p.state.Workspaces.Assign(s.Ephemeral, r.profile, spec.Record.RunID) != nil {
		return false
	}
	s.Env, s.Claim, s.recipe = env, claimWarmStart, r
	return true
}

const claimWarmStart = "warm_start"
