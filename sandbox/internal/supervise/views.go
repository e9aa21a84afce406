package supervise

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"

	"skilld/internal/refusal"
	"skilld/sandbox/internal/contract"
)

// Views serves a sandbox's FUSE file systems, and tells when the first has ended.
type Views struct {
	serving sync.WaitGroup
	ended   context.Context
	end     context.CancelCauseFunc
}

// NewViews returns an empty set.
func NewViews() *Views {
	v := &Views{}
	v.ended, v.end = context.WithCancelCause(context.Background())
	return v
}

// Serve serves a view that is mounted at target, in the background.
func (v *Views) Serve(view contract.View, target string, dev, uid, gid int) {
	v.serving.Go(func() {
		// An unmount is the normal end, but that comes after the run.
		err := cmp.Or(view.Serve(os.NewFile(uintptr(dev), "/dev/fuse"), uint32(uid), uint32(gid)), errors.New("it was unmounted"))
		v.end(refusal.Unavailable.Errorf("sandbox_lost", "the file system at %s failed: %w", target, err))
	})
}

// Err says why a view has ended, if one has. It may be called on nil.
func (v *Views) Err() error {
	if v == nil {
		return nil
	}
	return context.Cause(v.ended)
}

// Wait returns when all views are unmounted.
func (v *Views) Wait() { v.serving.Wait() }
