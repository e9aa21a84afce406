package mounts

import (
	"errors"
	"io/fs"
	"path"
	"strings"
	"syscall"
	"time"

	"skilld/internal/refusal"
	"skilld/mounts/internal/guard"
	"skilld/mounts/internal/hostfs"
)

// File describes one item of a sandbox's file system.
type File struct {
	Path     string      // in the container
	Mode     fs.FileMode // folder, symlink, regular or fs.ModeIrregular, and permissions
	Size     int64       // of a regular file
	Modified time.Time
}

// item is a container path with no symlink before its last name.
type item struct {
	path  string
	mount *entry // nil for a folder that only leads to mounts
	guard *guard.Guard
	info  hostfs.Info
	link  string
}

var errOutside = errors.New("outside the mounts")

func (it item) host() string { return rebase(it.path, it.mount.target, it.mount.source) }

func (it item) isDir() bool { return it.info.Is(syscall.S_IFDIR) }

func (it item) isRegular() bool { return it.info.Is(syscall.S_IFREG) }

func (it item) file() File {
	f := File{Path: it.path, Mode: fs.FileMode(it.info.Mode).Perm(), Modified: it.info.Modified}
	switch {
	case it.isDir():
		f.Mode |= fs.ModeDir
	case it.isRegular():
		f.Size = it.info.Size
	case it.info.Is(syscall.S_IFLNK):
		f.Mode |= fs.ModeSymlink
	default:
		f.Mode |= fs.ModeIrregular
	}
	return f
}

// locate finds the mount and the guard of a path, without a look at the host.
// A caller's denials are not a run's, so the guard records nothing.
func (p *Plan) locate(name string) (item, error) {
	it := item{path: name, guard: &guard.Guard{ReadOnly: true}}
	e := p.cover(name)
	inSkills := within(name, p.skillsPath)
	if inSkills {
		it.guard = p.skills.guard.Quiet()
	}
	switch {
	case e != nil && e.hidden:
		return it, syscall.ENOENT
	case e != nil && !e.foreign && e.source != "":
		it.mount, it.guard = e, e.guard.Quiet()
	case p.skeleton()[name] != nil:
		it.info.Mode = syscall.S_IFDIR | 0o555
	case inSkills:
		return it, syscall.ENOENT
	default:
		return it, errOutside
	}
	return it, nil
}

// look is lstat, with a script's verdict.
func (p *Plan) look(name string) (item, error) {
	it, err := p.locate(name)
	if err == nil && it.mount != nil {
		it.info, it.link, err = hostfs.Lstat(it.host())
	}
	isRoot := name == p.skillsPath || it.mount != nil && it.mount.role != skillRole && name == it.mount.target
	if err == nil && !isRoot {
		err = it.guard.Lookup(name)
	}
	return it, err
}

// follow resolves a caller's path as the sandbox would. The verdict is then
// given on the result, and the host is reached by that same path with no symlink
// followed, so a change in between gains nothing.
func (p *Plan) follow(name string) route {
	name, err := absolute(name)
	if err != nil {
		return route{err: err}
	}
	return trace(name, func(name string) (node, error) {
		it, err := p.look(name)
		return node{dir: it.isDir(), link: it.link}, err
	})
}

// find returns what a caller's path leads to.
func (p *Plan) find(name string) (item, error) {
	r := p.follow(name)
	if r.err != nil {
		return item{}, r.err
	}
	if !r.dir && strings.HasSuffix(name, "/") {
		return item{}, syscall.ENOTDIR
	}
	return p.look(r.end)
}

// findName is find, but leaves a symlink at the end alone.
func (p *Plan) findName(name string) (item, error) {
	name, err := absolute(name)
	if err != nil {
		return item{}, err
	}
	dir, base := path.Split(strings.TrimRight(name, "/"))
	parent, err := p.find(dir + "/")
	if err != nil {
		return item{}, err
	}
	return p.look(path.Join(parent.path, base))
}

// refuse words an error for a caller who asked for name. It gives no host path.
func refuse(name string, err error) error {
	if _, code := refusal.Of(err); err == nil || code != "internal" {
		return err
	}
	if denied, ok := errors.AsType[*guard.Error](err); ok {
		switch denied.Errno {
		case syscall.EACCES:
			return refusal.Forbidden.Errorf("path_denied", "%w", denied)
		case syscall.EROFS:
			return refusal.Forbidden.Errorf("read_only", "%w", denied)
		case syscall.EBUSY:
			return refusal.Forbidden.Errorf("protected_path", "%w", denied)
		}
	}
	if errors.Is(err, errOutside) {
		return refusal.Forbidden.Errorf("outside_mounts", "%q leads outside the workspace and the skills", name)
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.ENOENT:
		return refusal.NotFound.Errorf("file_not_found", "%q does not exist", name)
	case syscall.EISDIR:
		return refusal.Conflict.Errorf("is_a_folder", "%q is a folder", name)
	case syscall.ENOTDIR:
		return refusal.Conflict.Errorf("not_a_folder", "%q, or a part of it, is not a folder", name)
	case syscall.ENXIO:
		return refusal.Conflict.Errorf("not_a_regular_file", "%q is not a regular file", name)
	case syscall.ENOTEMPTY:
		return refusal.Conflict.Errorf("folder_not_empty", "the folder %q is not empty; delete it recursively", name)
	case syscall.ELOOP:
		return refusal.Conflict.Errorf("symlink_loop", "%q passes too many symlinks, or changed while it was in use", name)
	case syscall.ENAMETOOLONG, syscall.EILSEQ:
		return refusal.Invalid.Errorf("invalid_path", "%q: %w", name, errno)
	case syscall.EACCES, syscall.EPERM:
		return refusal.Forbidden.Errorf("permission_denied", "the mode or owner of %q, or of its folder, does not allow this", name)
	case syscall.EROFS:
		return refusal.Forbidden.Errorf("read_only", "%q is read-only", name)
	case syscall.EBUSY:
		return refusal.Forbidden.Errorf("protected_path", "%q is a mount, and cannot be deleted", name)
	case syscall.ENOSPC, syscall.EDQUOT:
		return refusal.Unavailable.Errorf("no_space", "%q: %w", name, errno)
	case syscall.ENOSYS:
		return refusal.Unavailable.Errorf("kernel_too_old", "file access needs openat2, from Linux 5.6")
	}
	return refusal.Internal.Errorf("internal", "%q: %w", name, cause(err))
}
