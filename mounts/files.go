package mounts

import (
	"errors"
	"io"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"skilld/internal/refusal"
	"skilld/mounts/internal/hostfs"
	"skilld/sandbox"
)

// Stat describes what a container path leads to.
//
// Like all of a plan's file methods, it reaches the workspace and the visible
// skills, gives a script's verdicts, and starts a relative path at
// [WorkspaceDir]. Its errors are refusals that name container paths only.
func (p *Plan) Stat(name string) (File, error) {
	it, err := p.find(name)
	if err != nil {
		return File{}, refuse(name, err)
	}
	return it.file(), nil
}

// Open opens a regular file for reading.
func (p *Plan) Open(name string) (*os.File, error) {
	it, err := p.find(name)
	if err != nil {
		return nil, refuse(name, err)
	}
	f, err := it.open()
	return f, refuse(name, err)
}

func (it item) open() (*os.File, error) {
	if err := it.guard.Read(it.path); err != nil {
		return nil, err
	}
	if err := it.needRegular(); err != nil {
		return nil, err
	}
	f, info, err := hostfs.Open(it.host(), it.path)
	if err != nil || os.Geteuid() != 0 || info.Mode&0o004 != 0 {
		return f, err
	}
	// Root could read more than a script, which has the access of the mount's owner.
	owner, _, err := hostfs.Lstat(it.mount.source)
	if err != nil || info.UID != owner.UID && (info.GID != owner.GID || info.Mode&0o040 == 0) {
		_ = f.Close()
		return nil, syscall.EACCES
	}
	return f, nil
}

func (it item) needRegular() error {
	switch {
	case it.isDir():
		return syscall.EISDIR
	case !it.isRegular():
		return syscall.ENXIO
	}
	return nil
}

// Write atomically and durably creates or replaces a file with content of at
// most limit bytes, and makes the missing folders above it. A replaced file
// keeps its permissions. An error from content is returned as it is.
func (p *Plan) Write(name string, content io.Reader, limit int64) (File, error) {
	it, folders, err := p.planWrite(name)
	if err != nil {
		return File{}, refuse(name, err)
	}
	like, _, err := hostfs.Lstat(it.mount.source)
	if err != nil {
		return File{}, refuse(name, err)
	}
	like.Mode = 0o644
	if it.isRegular() {
		like.Mode = it.info.Mode
	}
	draft, err := p.newDraft(append(folders, it)[0])
	if err != nil {
		return File{}, refuse(name, err)
	}
	defer draft.Close()
	size, err := io.Copy(draft, io.LimitReader(content, min(limit, math.MaxInt64-1)+1))
	if failed, ok := errors.AsType[*os.PathError](err); ok && failed.Path == draft.Name() {
		err = refuse(name, err)
	}
	if err != nil {
		return File{}, err
	}
	if size > limit {
		return File{}, refusal.TooLarge.Errorf("file_too_large", "%q would be larger than the limit of %d bytes", name, limit)
	}
	if it.info, err = draft.Finish(like); err != nil {
		return File{}, refuse(name, err)
	}
	for _, folder := range folders {
		if err := hostfs.Mkdir(folder.host(), like); err != nil {
			return File{}, refuse(name, err)
		}
	}
	if err := draft.Publish(it.host()); err != nil {
		return File{}, refuse(name, err)
	}
	return it.file(), nil
}

// planWrite judges a write. It returns the file and the folders to make for it,
// the outermost first.
func (p *Plan) planWrite(name string) (it item, folders []item, err error) {
	r := p.follow(name)
	absent := errors.Is(r.err, syscall.ENOENT) && within(r.end, r.absent)
	if r.err != nil && !absent {
		return it, nil, r.err
	}
	if r.dir || strings.HasSuffix(name, "/") {
		return it, nil, syscall.EISDIR
	}
	if p.noHomeUploads && within(r.end, sandbox.Home) {
		return it, nil, refusal.Forbidden.Errorf("read_only",
			"%q is in the home folder, from which programs load code; without `commands: true` only scripts write there; use %s", name, UploadsDir)
	}
	if !absent {
		if it, err = p.look(r.end); err != nil {
			return it, nil, err
		}
		if err := it.guard.Write(it.path); err != nil {
			return it, nil, err
		}
		return it, nil, it.needRegular()
	}
	var chain []item
	for _, dir := range slices.Backward(slices.Collect(upwards(r.end))) {
		if !within(dir, r.absent) {
			continue
		}
		if len(path.Base(dir)) > maxName {
			return it, nil, syscall.ENAMETOOLONG
		}
		it, err = p.locate(dir)
		if errors.Is(err, syscall.ENOENT) || err == nil && it.mount == nil {
			err = syscall.EROFS // hidden, or between mounts
		}
		if err == nil {
			err = it.guard.Create(dir, dir != r.end)
		}
		if err != nil {
			return it, nil, err
		}
		chain = append(chain, it)
	}
	if len(it.host()) > maxPath {
		return it, nil, syscall.ENAMETOOLONG
	}
	return it, chain[:len(chain)-1], nil
}

// newDraft starts a file near it. A temporary name goes beside the workspace's
// folder, where no script sees it.
func (p *Plan) newDraft(it item) (*hostfs.Draft, error) {
	near := path.Dir(it.host())
	if it.mount.role == workspaceRole {
		return hostfs.NewDraft(near, path.Dir(it.mount.source))
	}
	return hostfs.NewDraft(near, near)
}
