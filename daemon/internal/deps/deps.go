// Package deps turns manifests into package sets: read-only folders that pip, npm or
// micromamba filled, which any run on the same image with the same manifest shares.
//
// A missing set is made by an internal run of the installer, so this package is
// a client of package run. A run asks it for its sets before its own sandbox is
// provisioned, and the installer's sandbox is handed the one that it may need, so
// nothing recurses. That is the skill's conda set, if it brings Python or Node: the
// pip or npm set is then built on it, and belongs to its exact versions.
package deps

import (
	"cmp"
	"context"
	"io"
	"sync"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/daemon/internal/run"
	"skilld/skills"
)

// Resolver is safe for concurrent use.
type Resolver struct {
	Runner *run.Runner

	failedBuilds sync.Map // by the set's ID and skill
}

// Resolve returns the sets of a run. It installs missing ones if the operator allows that on first use.
func (r *Resolver) Resolve(ctx context.Context, spec *resolve.Spec, base *provision.Base) (provision.Packages, error) {
	c := spec.Caller
	if !c.Snapshot.Config.Dependencies.OnFirstUse {
		return Prepared(c, base, spec.Manifests)
	}
	return collect(installation{caller: c, base: base, skill: spec.Skill}, spec.Manifests, func(in installation) (*provision.PackageSet, error) {
		set, err := in.find()
		if set == nil && err == nil {
			set, _, err = r.install(ctx, in, io.Discard)
		}
		return set, err
	})
}

// Prepared returns the sets that are there, and installs nothing.
func Prepared(c *resolve.Caller, base *provision.Base, manifests []*manifest.Manifest) (provision.Packages, error) {
	return collect(installation{caller: c, base: base}, manifests, installation.find)
}

// collect opens the sets of one skill's manifests, of which conda's is the first.
func collect(in installation, manifests []*manifest.Manifest, open func(installation) (*provision.PackageSet, error)) (found provision.Packages, err error) {
	var conda *provision.PackageSet
	if len(manifests) > 0 && manifests[0].On != nil {
		// It was not asked for, but it decides which sets the others have.
		if conda, err = in.of(manifests[0].On, nil).find(); err != nil {
			return found, err
		} else if conda != nil {
			defer conda.Close()
		}
	}
	for _, m := range manifests {
		if in = in.of(m, conda); in.needless() {
			continue
		}
		switch set, err := open(in); {
		case err != nil:
			found.Close()
			return provision.Packages{}, err
		case set == nil:
			found.Unprepared = append(found.Unprepared, m)
		default:
			if found.Sets = append(found.Sets, *set); m.Installer == manifest.Conda {
				conda = set
			}
		}
	}
	return found, nil
}

// Program returns the one that an image needs to install a manifest.
func Program(m *manifest.Manifest) string {
	// Conda's set may bring the others' installers, and the host may bring its own.
	if _, fromHost := hostTool("micromamba"); m.On != nil || m.Installer == manifest.Conda && fromHost != nil {
		return "sh"
	}
	return installers[m.Installer].program
}

// Manifests returns those of all of a skill's scripts and its commands, each once, or
// of plain commands when skill is nil.
func Manifests(skill *skills.Skill, settings config.Settings) (all []*manifest.Manifest, err error) {
	if skill == nil {
		if settings.Commands {
			return resolve.Manifests(nil, "", settings)
		}
		return nil, nil
	}
	files, err := skill.Files(settings.Scripts)
	if settings.Commands {
		files.Scripts = append(files.Scripts, "")
	}
	seen := map[string]bool{}
	for _, script := range files.Scripts {
		list, bad := resolve.Manifests(skill, script, settings)
		err = cmp.Or(err, bad)
		for _, m := range list {
			if hash := m.Hash(); !seen[hash] {
				seen[hash], all = true, append(all, m)
			}
		}
	}
	return all, err
}
