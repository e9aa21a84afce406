package fileapi

import (
	"context"
	"errors"
	"path"
	"slices"
	"syscall"

	"skilld/internal/refusal"
	"skilld/mounts/internal/guard"
	"skilld/mounts/internal/hostfs"
)

// Delete judges all that it would remove before it removes anything.
func (a *API) Delete(ctx context.Context, name string, recursive bool) error {
	done, err := a.admit()
	if err != nil {
		return err
	}
	defer done()
	top, err := a.findName(name)
	if err == nil {
		err = top.mayRemove()
	}
	if err == nil {
		err = a.permitsChange(top)
	}
	if err != nil {
		return refuse(name, err)
	}
	items := []item{top}
	if recursive && top.isDir() {
		w := walker{API: a, ctx: ctx, left: maxVisits, strict: true}
		judged := map[string]bool{}
		err := w.walk(top, func(it item) (bool, error) {
			items = append(items, it)
			if err := it.mayRemove(); err != nil {
				return false, err
			}
			parent := path.Dir(it.path)
			if judged[parent] {
				return true, nil
			}
			judged[parent] = true
			return true, a.permitsChange(it)
		})
		if denied, ok := errors.AsType[*guard.Error](err); ok && !top.Guard.Shows(denied.Path) {
			// The caller must not learn the name.
			return refusal.Forbidden.Errorf("path_denied", "%q holds something that may not be deleted: %s", name, denied.Rule)
		}
		if err != nil {
			return refuse(name, err)
		}
		if w.truncated {
			return refusal.TooLarge.Errorf("too_many_files", "%q holds more than %d items; delete it in parts, or from a script", name, maxVisits)
		}
	}
	for _, it := range slices.Backward(items) {
		if err := hostfs.Remove(it.host(), it.isDir()); err != nil && !errors.Is(err, syscall.ENOENT) {
			return refuse(name, err)
		}
	}
	return nil
}

func (it item) mayRemove() error {
	if err := it.Guard.Remove(it.path); err != nil {
		return err
	}
	if it.Source == "" || it.path == it.Target {
		return syscall.EBUSY
	}
	return nil
}
