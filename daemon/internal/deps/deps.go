// Package deps turns manifests into package sets: read-only folders that pip or
// npm filled, which any run on the same image with the same manifest shares.
//
// A missing set is made by an internal run of the installer, so this package is
// a client of package run. A run asks it for its sets before its own sandbox is
// provisioned, and the installer's sandbox needs none, so nothing recurses.
package deps

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/daemon/internal/run"
	"skilld/images"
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
	return collect(spec.Manifests, base, func(m *manifest.Manifest) (*images.Packages, error) {
		set, err := c.State.Images.Packages(setID(m, base.Image))
		if errors.Is(err, fs.ErrNotExist) {
			set, _, err = r.install(ctx, installation{c, base, spec.Skill, m}, io.Discard)
		}
		return set, err
	})
}

// Prepared returns the sets that are there, and installs nothing.
func Prepared(c *resolve.Caller, base *provision.Base, manifests []*manifest.Manifest) (provision.Packages, error) {
	return collect(manifests, base, func(m *manifest.Manifest) (*images.Packages, error) {
		set, err := c.State.Images.Packages(setID(m, base.Image))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		return set, err
	})
}

func collect(manifests []*manifest.Manifest, base *provision.Base, open func(*manifest.Manifest) (*images.Packages, error)) (found provision.Packages, _ error) {
	for _, m := range manifests {
		if onImage(m, base.Image) {
			continue
		}
		switch set, err := open(m); {
		case err != nil:
			found.Close()
			return provision.Packages{}, err
		case set == nil:
			found.Unprepared = append(found.Unprepared, m)
		default:
			found.Sets = append(found.Sets, provision.PackageSet{Packages: set, Installer: m.Installer, Runner: m.Runner})
		}
	}
	return found, nil
}

func setID(m *manifest.Manifest, image *images.Image) string {
	return image.PackagesID(installers[m.Installer].interpreter, m.Hash())
}

// Program returns the one that an image needs to install a manifest.
func Program(m *manifest.Manifest) string { return installers[m.Installer].command[0] }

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
