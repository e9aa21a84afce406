package fileapi

import (
	"cmp"
	"errors"
	"io"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"skilld/internal/diskusage"
	"skilld/internal/refusal"
	"skilld/internal/subpath"
	"skilld/mounts/internal/hostfs"
	"skilld/mounts/internal/paths"
)

// Stat describes what a container path leads to.
func (a *API) Stat(name string) (File, error) {
	it, err := a.find(name)
	if err != nil {
		return File{}, refuse(name, err)
	}
	return it.file(), nil
}

// Open opens a regular file for reading.
func (a *API) Open(name string) (*os.File, error) {
	it, err := a.find(name)
	if err != nil {
		return nil, refuse(name, err)
	}
	done, err := a.admit()
	if err != nil {
		return nil, err
	}
	f, err := it.open()
	if err != nil {
		done()
		return nil, refuse(name, err)
	}
	endOnClose(f, done)
	return f, nil
}

func (it item) open() (*os.File, error) {
	if err := it.Guard.Read(it.path); err != nil {
		return nil, err
	}
	if err := it.needRegular(); err != nil {
		return nil, err
	}
	f, info, err := hostfs.Open(it.host(), it.path)
	if err != nil {
		return nil, err
	}
	it.info = info // of what was opened, which a race may have changed
	if err := it.permits(modeRead); err != nil {
		_ = f.Close()
		return nil, err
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

// Write creates or replaces a file, and makes the missing folders above it.
func (a *API) Write(name string, content io.Reader, limit int64) (File, error) {
	done, err := a.admit()
	if err != nil {
		return File{}, err
	}
	defer done()
	it, folders, err := a.planWrite(name)
	if err != nil {
		return File{}, refuse(name, err)
	}
	first := append(folders, it)[0]
	if err := a.permitsChange(first); err != nil {
		return File{}, refuse(name, err)
	}
	like, _, err := hostfs.Lstat(it.Source)
	if err != nil {
		return File{}, refuse(name, err)
	}
	like.Mode = 0o644
	if it.isRegular() {
		like.Mode = it.info.Mode
	}
	draft, err := newDraft(first)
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
	// An upload has its own limit.
	if err := diskusage.Exempt(draft.File, it.host()); err != nil {
		return File{}, refuse(name, err)
	}
	if err := draft.Publish(it.host()); err != nil {
		return File{}, refuse(name, err)
	}
	return it.file(), nil
}

// planWrite judges a write. It returns the file and the folders to make for it,
// the outermost first.
func (a *API) planWrite(name string) (it item, folders []item, err error) {
	r := a.follow(name)
	absent := errors.Is(r.Err, syscall.ENOENT) && subpath.Within(r.End, r.Failed)
	if r.Err != nil && !absent {
		return it, nil, r.Err
	}
	if r.Dir || strings.HasSuffix(name, "/") {
		return it, nil, syscall.EISDIR
	}
	if err := a.CheckWrite(name, r.End); err != nil {
		return it, nil, err
	}
	if !absent {
		if it, err = a.lstat(r.End); err != nil {
			return it, nil, err
		}
		if err := it.Guard.Write(it.path); err != nil {
			return it, nil, err
		}
		return it, nil, it.needRegular()
	}
	var chain []item
	for _, dir := range slices.Backward(slices.Collect(paths.Upwards(r.End))) {
		if !subpath.Within(dir, r.Failed) {
			continue
		}
		if len(path.Base(dir)) > paths.MaxName {
			return it, nil, syscall.ENAMETOOLONG
		}
		it, err = a.locate(dir)
		if errors.Is(err, syscall.ENOENT) || err == nil && it.Source == "" {
			err = syscall.EROFS // hidden, or between mounts
		}
		if err == nil {
			err = it.Guard.Create(dir, dir != r.End)
		}
		if err != nil {
			return it, nil, err
		}
		chain = append(chain, it)
	}
	if len(it.host()) > paths.MaxPath {
		return it, nil, syscall.ENAMETOOLONG
	}
	return it, chain[:len(chain)-1], nil
}

// newDraft starts a file near it. A temporary name goes beside the workspace's
// folder, where no script sees it.
func newDraft(it item) (*hostfs.Draft, error) {
	near := path.Dir(it.host())
	return hostfs.NewDraft(near, cmp.Or(it.Private, near))
}
