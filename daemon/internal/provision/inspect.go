package provision

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"skilld/images"
	"skilld/internal/refusal"
	"skilld/internal/regular"
	"skilld/internal/subpath"
	"skilld/mounts"
	"skilld/sandbox"
)

// maxLinks is Linux's limit of symlinks in one path.
const maxLinks = 40

var errUnknown = errors.New("skilld cannot tell what is there")

// Base returns the backend and image that the sandbox was made on.
func (s *Sandbox) Base() *Base { return s.recipe.base }

// Files looks up what a script would find, without a sandbox to ask.
type Files struct {
	entries    []sandbox.Entry
	plan       *mounts.Plan // nil for an image alone
	skillsPath string
}

// Files returns the sandbox's image, packages and mounts. It works until the sandbox is released.
func (s *Sandbox) Files() Files {
	return Files{entries: s.recipe.base.Image.Root.Entries, plan: s.Plan, skillsPath: s.recipe.layout.SkillsPath}.with(s.recipe.extras)
}

func (f Files) with(extras []sandbox.Mount) Files {
	f.entries = slices.Clip(f.entries)
	for _, m := range extras {
		f.entries = append(f.entries, sandbox.Entry{Path: m.Target, Source: m.Source})
	}
	return f
}

// ImageFiles returns those of an open image.
func ImageFiles(image *images.Image) Files { return Files{entries: image.Root.Entries} }

// Stat describes what an absolute container path leads to.
// Only [fs.ErrNotExist] says that nothing is there. Any other error means that skilld
// cannot tell, as for what the script itself may not look up.
func (f Files) Stat(name string) (mounts.File, error) {
	name = path.Clean(name)
	for range maxLinks {
		if f.planned(name) {
			file, err := f.plan.Stat(name)
			if refusal.Code(err) == "file_not_found" {
				err = fs.ErrNotExist
			}
			return file, err
		}
		file, next, err := f.statUnplanned(name)
		if next == "" {
			return file, err
		}
		name = next
	}
	return mounts.File{}, errUnknown
}

// LookPath returns the file that a search path gives for a program, after symlinks, or nothing.
func (f Files) LookPath(program, searchPath string) string {
	for dir := range strings.SplitSeq(searchPath, ":") {
		if !path.IsAbs(dir) {
			continue
		}
		if file, err := f.Stat(path.Join(dir, program)); err == nil && file.Mode.IsRegular() && file.Mode&0o111 != 0 {
			return file.Path
		}
	}
	return ""
}

// Head returns the start of a file of the image or its packages, or nothing.
func (f Files) Head(name string, limit int64) []byte {
	file, err := f.Stat(name)
	if err != nil || f.planned(file.Path) {
		return nil
	}
	for _, e := range slices.Backward(f.entries) {
		if !subpath.Within(file.Path, e.Path) {
			continue
		} else if e.Source == "" {
			return nil
		}
		content, _, err := regular.Open(os.OpenFile, e.Source+file.Path[len(e.Path):])
		if err != nil {
			return nil
		}
		defer content.Close()
		data, _ := io.ReadAll(io.LimitReader(content, limit))
		return data
	}
	return nil
}

func (f Files) planned(name string) bool {
	if f.plan == nil {
		return false
	}
	_, mounted := f.plan.HostPath(name)
	return mounted || subpath.Within(name, f.skillsPath)
}

// statUnplanned walks a path that no planned mount covers. At a symlink it stops,
// and returns the path that is to be looked up instead.
func (f Files) statUnplanned(name string) (file mounts.File, next string, err error) {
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
		if file.Mode, link, err = f.lstatUnplanned(file.Path); err != nil {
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
func (f Files) lstatUnplanned(name string) (mode fs.FileMode, link string, err error) {
	const folder = fs.ModeDir | 0o755
	// A later entry covers an earlier one.
	for _, e := range slices.Backward(f.entries) {
		switch {
		case e.Path != name && subpath.Within(e.Path, name):
			return folder, "", nil
		case !subpath.Within(name, e.Path):
		case e.Source != "":
			return lstatHost(e.Source + name[len(e.Path):])
		case e.Path != name:
			return f.leadsToMount(name)
		case e.Link != "" || e.Data != nil:
			return e.Mode, e.Link, nil
		default:
			return folder, "", nil
		}
	}
	return f.leadsToMount(name)
}

// leadsToMount describes a path that the image lacks, and that a mount beneath it may have made.
func (f Files) leadsToMount(name string) (fs.FileMode, string, error) {
	if f.plan != nil {
		if file, err := f.plan.Stat(name); err == nil {
			return file.Mode, "", nil
		}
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
