package deps

import (
	"errors"
	"io/fs"
	"slices"

	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/images"
	"skilld/sandbox"
	"skilld/skills"
)

// installation is a manifest that is to become a set on a base.
type installation struct {
	caller   *resolve.Caller
	base     *provision.Base
	skill    *skills.Skill // nil for commands
	manifest *manifest.Manifest
	conda    *provision.PackageSet // the skill's, or nil
	on       *provision.PackageSet // the same, if it brings the interpreter

	// These are set to replace the current set. Without them, a build gets the
	// recorded versions, or the newest if there are none.
	id       string
	pinned   *versions
	upgrade  bool
	previous *versions // a build that gets these again ends with errUnchanged
}

// of returns the installation of a manifest in a skill that has this conda set, or none.
func (in installation) of(m *manifest.Manifest, conda *provision.PackageSet) installation {
	in.manifest, in.conda, in.on = m, conda, nil
	if interpreter := installers[m.Installer].interpreter; interpreter != "" && conda.HasProgram(interpreter) {
		in.on = conda
	}
	return in
}

// needless reports whether the manifest is that of a runner, and the image or conda has one.
func (in installation) needless() bool {
	m := in.manifest
	fromConda := func(program string) bool { return program != "node" && in.conda.HasProgram(program) }
	if m.Runner == "" || fromConda(m.Runner) || slices.ContainsFunc(m.StandIns, fromConda) {
		return m.Runner != ""
	}
	if in.on != nil && slices.Contains(m.StandIns, "node") {
		// Conda's Node hides the image's.
		files := provision.ImageFiles(&images.Image{Root: sandbox.Image{Entries: []sandbox.Entry{{Path: provision.CondaPrefix, Source: in.on.Dir}}}})
		return stripsTypes(files.Head(provision.CondaPrefix+"/include/node/node_version.h", 8<<10))
	}
	return onImage(m, in.base.Image)
}

// under returns the sets that the installer's sandbox has.
func (in installation) under() (packages provision.Packages) {
	if in.on != nil {
		packages.Sets = append(packages.Sets, *in.on)
	}
	return packages
}

// key stands for the manifest and all that its packages are built for.
func (in installation) key() string {
	interpreter := installers[in.manifest.Installer].interpreter
	if in.on != nil {
		interpreter = in.on.Digest
	}
	return in.base.Image.PackagesID(interpreter, in.manifest.Hash())
}

// find returns the current set, or nil if it is not prepared.
func (in installation) find() (*provision.PackageSet, error) {
	// An upgrade and a prune can come between reading the ID and opening its set.
	for key, tried := in.key(), ""; ; {
		id, err := currentID(in.caller, key)
		if err != nil || id == tried {
			return nil, err
		}
		if set, err := in.open(in.caller.State.Images.Packages(id)); !errors.Is(err, fs.ErrNotExist) {
			return set, err
		}
		tried = id
	}
}

func (in installation) open(stored *images.Packages, err error) (*provision.PackageSet, error) {
	if err != nil {
		return nil, err
	}
	set := &provision.PackageSet{Packages: stored, Installer: in.manifest.Installer, Runner: in.manifest.Runner}
	if set.Installer == manifest.Conda {
		if err := readCondaSet(set); err != nil {
			return nil, errors.Join(err, set.Close())
		}
	}
	return set, nil
}
