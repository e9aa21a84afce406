package diskusage

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
)

// maxClosedDepth bounds the descriptors that readClosed holds.
const maxClosedDepth = 64

var errClosedTooDeep = errors.New("too many folders that cannot be read lie within each other; give their owner read and search permission")

// readClosed measures the folders whose mode keeps their owner, this user, out.
// Sparse files in them cost the volume nothing, so only a look tells such a folder
// from a harmless one. They stay among the unreadable.
func (x *index) readClosed(ctx context.Context, depth int) (err error) {
	if len(x.unreadable) == 0 {
		return nil
	}
	if depth == maxClosedDepth {
		return errClosedTooDeep
	}
	closed := x.unreadable
	for _, f := range slices.Collect(maps.Keys(closed)) {
		x.unreadable = map[*folder]bool{}
		if closed[f] && !f.removed {
			err = cmp.Or(err, x.readOpened(ctx, f, depth))
		}
	}
	maps.DeleteFunc(closed, func(f *folder, _ bool) bool { return f.removed })
	x.unreadable = closed
	return err
}

// readOpened reads a folder while its owner has permission to.
func (x *index) readOpened(ctx context.Context, f *folder, depth int) (err error) {
	c, name := &cursor{root: x.fd}, ""
	if f.parent != nil {
		name = f.name
		_, _, err = c.moveTo(f.parent)
	}
	var restore func() error
	if err == nil {
		restore, err = permitReading(c.dir(), name)
	}
	c.close()
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) || isGone(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(restore(), err) }()
	if err := (&scan{index: x, ctx: ctx, tasks: []task{{folder: f, whole: true}}}).run(); err != nil {
		return err
	}
	delete(x.unreadable, f) // if it still is, its mode is not the cause
	return x.readClosed(ctx, depth+1)
}
