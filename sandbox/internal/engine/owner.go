package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"skilld/internal/lease"
	"skilld/internal/regular"
)

const (
	// stateFolder, in the state folder, holds a folder for each owner and for each
	// copy of the binary. Each is leased by those who use it.
	stateFolder = "engine-v1"
	ownerPrefix = "owner-"
	// ownerLabel is on every container, and gives its owner's folder.
	ownerLabel = "skilld.owner"
)

// owner is a leased folder that stands for one backend in its containers' labels.
// The lease ends when the process dies, however it dies, and has no pid to be reused.
type owner struct {
	root, dir string
	lease     *lease.Lease
	live      sync.Map // the names of open sandboxes
}

// leaseFolder makes a folder in root, if need be, and keeps sweeps from it.
func leaseFolder(root, name string) (*lease.Lease, error) {
	return lease.WaitFor(startTimeout, filepath.Join(root, name), lease.Shared|lease.Create)
}

func newOwner(stateDir string) (*owner, error) {
	if stateDir == "" {
		return nil, errors.New("none is set")
	}
	root, err := filepath.Abs(filepath.Join(stateDir, stateFolder))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(root, 0o700); err != nil {
		return nil, err
	}
	if root, err = filepath.EvalSymlinks(root); err != nil {
		return nil, err
	}
	name := ownerPrefix + randomName()
	held, err := leaseFolder(root, name)
	if err != nil {
		return nil, err
	}
	return &owner{root: root, dir: filepath.Join(root, name), lease: held}, nil
}

func randomName() string { return strings.ToLower(rand.Text()[:16]) }

func (o *owner) close() {
	_ = removeFolder(o.dir) // or the next sweep does
	o.lease.Release()
}

// abandoned reports whether nobody will remove a container.
func (o *owner) abandoned(c Listed) bool {
	dir := c.Labels[ownerLabel]
	if dir == o.dir {
		_, live := o.live.Load(c.Name)
		return !live
	}
	held, err := lease.Try(dir, lease.Exclusive)
	switch {
	case err == nil:
		held.Release()
		return true
	case errors.Is(err, lease.ErrHeld), regular.HostFault(err):
		return false
	case errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) == o.root:
		return true
	}
	// The folder is out of our sight, and the owner may be alive. But a container
	// stops when its owner dies, and a live owner starts one at once.
	return !c.Running && time.Since(c.Created) > startTimeout
}

// sweep removes what dead owners left, and what we could not remove ourselves
// while the engine was away.
func (b *backend) sweep(ctx context.Context) {
	containers, err := b.driver.List(ctx, ownerLabel)
	for _, c := range containers {
		if b.owner.abandoned(c) {
			b.log.Info("removing an abandoned container", "name", c.Name)
			err = errors.Join(err, b.driver.Remove(ctx, c.Name))
		}
	}
	if err = errors.Join(err, sweepFolders(b.owner.root)); err != nil {
		b.log.Warn("the sweep is incomplete", "error", err)
	}
}

func sweepFolders(root string) error {
	// The first release keeps a shared lease on root while it makes a folder.
	alone, err := lease.WaitFor(time.Second, root, lease.Exclusive)
	if err != nil {
		return err
	}
	defer alone.Release()
	entries, err := os.ReadDir(root)
	for _, entry := range entries {
		dir := filepath.Join(root, entry.Name())
		held, lockErr := lease.Try(dir, lease.Exclusive)
		if lockErr == nil {
			err = errors.Join(err, removeFolder(dir))
			held.Release()
		} else if entry.IsDir() && !lease.Unavailable(lockErr) {
			err = errors.Join(err, lockErr)
		}
	}
	return err
}

// removeFolder removes one of our folders, but never through a mount: that would
// delete the user's files.
func removeFolder(dir string) error {
	if err := unmountBeneath(dir); err != nil {
		return fmt.Errorf("%s is kept: %w", dir, err)
	}
	return os.RemoveAll(dir)
}
