package provision

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"skilld/internal/refusal"
	"skilld/internal/subpath"
	"skilld/mounts"
	"skilld/sandbox"
)

// maxLinks is Linux's limit of symlinks in one path.
const maxLinks = 40

var errUnknown = errors.New("skilld cannot tell what is there")

// Base returns the backend and image that the sandbox was made on.
func (s *Sandbox) Base() *Base { return s.recipe.base }

// Stat describes what an absolute container path leads to, in the image and the
// packages as well as in the plan's mounts. It works until the sandbox is released.
// Only [fs.ErrNotExist] says that nothing is there. Any other error means that skilld
// cannot tell, as for what the script itself may not look up.
func (s *Sandbox) Stat(name string) (mounts.File, error) {
	name = path.Clean(name)
	for range maxLinks {
		if _, planned := s.Plan.HostPath(name); planned || subpath.Within(name, s.recipe.layout.SkillsPath) {
			file, err := s.Plan.Stat(name)
			if refusal.Code(err) == "file_not_found" {
				err = fs.ErrNotExist
			}
			return file, err
		}
		file, next, err := s.statUnplanned(name)
		if next == "" {
			return file, err
		}
		name = next
	}
	return mounts.File{}, errUnknown
}

// statUnplanned walks a path that no planned mount covers. At a symlink it stops,
// and returns the path that is to be looked up instead.
func (s *Sandbox) statUnplanned(name string) (file mounts.File, next string, err error) {
	if subpath.Within(name, "/proc") || subpath.Within(name, "/dev") || subpath.Within(name, "/sys") {
		return file, "", errUnknown
	}
	file = mounts.File{Path: "/", Mode: fs.ModeDir | 0o755}
	for part := range strings.SplitSeq(name[1:], "/") {
		// The script owns none of these files, and skilld may be root.
		if !file.Mode.IsDir() || file.Mode&0o001 == 0 {
			return file, "", errUnknown
		}
		file.Path = path.Join(file.Path, part)
		var link string
		if file.Mode, link, err = s.lstatUnplanned(file.Path); err != nil {
			return file, "", err
		}
		if link != "" {
			if !path.IsAbs(link) {
				link = path.Join(path.Dir(file.Path), link)
			}
			return file, path.Join(link, name[len(file.Path):]), nil
		}
	}
	return file, "", nil
}

// lstatUnplanned describes a path that has no symlink before its last name.
func (s *Sandbox) lstatUnplanned(name string) (mode fs.FileMode, link string, err error) {
	const folder = fs.ModeDir | 0o755
	entries := slices.Clip(s.recipe.base.Image.Root.Entries)
	for _, m := range s.recipe.extras {
		entries = append(entries, sandbox.Entry{Path: m.Target, Source: m.Source})
	}
	// A later entry covers an earlier one.
	for _, e := range slices.Backward(entries) {
		switch {
		case e.Path != name && subpath.Within(e.Path, name):
			return folder, "", nil
		case !subpath.Within(name, e.Path):
		case e.Source != "":
			return lstatHost(e.Source + name[len(e.Path):])
		case e.Path != name:
			return s.leadsToMount(name)
		case e.Link != "" || e.Data != nil:
			return e.Mode, e.Link, nil
		default:
			return folder, "", nil
		}
	}
	return s.leadsToMount(name)
}

// leadsToMount describes a path that the image lacks, and that a mount beneath it may have made.
func (s *Sandbox) leadsToMount(name string) (fs.FileMode, string, error) {
	if file, err := s.Plan.Stat(name); err == nil {
		return file.Mode, "", nil
	}
	return 0, "", fs.ErrNotExist
}

func lstatHost(name string) (mode fs.FileMode, link string, err error) {
	info, err := os.Lstat(name)
	if err != nil {
		return 0, "", err
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		link, err = os.Readlink(name)
	}
	return info.Mode(), link, err
}
