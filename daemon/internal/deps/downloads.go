package deps

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"skilld/daemon/internal/resolve"
	"skilld/internal/disk"
	"skilld/internal/lease"
	"skilld/internal/refusal"
	"skilld/mounts"
)

const downloadsPath = "/.skilld-downloads"

// folder returns one of this package's folders in the state folder.
func folder(c *resolve.Caller, name string) string {
	return filepath.Join(c.State.Dir, "packages", "v1", name)
}

// downloads is a cache that builds share. Only a step that runs no package's code may
// write there, and it comes before any step that does. It is not pruned until it is released.
type downloads struct {
	dir string
	*lease.Lease
}

// openDownloads returns the cache of a tool. The image and the index decide what is
// written there, so they are part of its name.
func (b *build) openDownloads(ctx context.Context, tool string) (*downloads, error) {
	name := fmt.Sprintf("%s-%.12x", tool, sha256.Sum256(fmt.Appendf(nil, "%q %q", b.base.Image.Digest, b.publicIndex())))
	d := &downloads{dir: filepath.Join(folder(b.caller, "downloads"), name)}
	err := os.MkdirAll(filepath.Dir(d.dir), 0o700)
	if err == nil {
		d.Lease, err = lease.Wait(ctx, d.dir, lease.Shared|lease.Create)
	}
	if err == nil {
		// The sandbox gets a folder inside, and so cannot take the lease.
		if err = os.MkdirAll(d.mount(false).Host, 0o700); err != nil {
			d.Release()
		}
	}
	if err != nil {
		return nil, refusal.HostError{Err: err}
	}
	return d, nil
}

func (d *downloads) mount(writable bool) mounts.Mount {
	return mounts.Mount{Host: filepath.Join(d.dir, "cache"), Container: downloadsPath, Writable: writable}
}

func (d *downloads) writable() []mounts.Mount { return []mounts.Mount{d.mount(true)} }

// pruneDownloads deletes the caches that no build is using. No set needs them.
func pruneDownloads(c *resolve.Caller) (err error) {
	dirs, _ := os.ReadDir(folder(c, "downloads"))
	for _, entry := range dirs {
		dir := filepath.Join(folder(c, "downloads"), entry.Name())
		held, busy := lease.Try(dir, lease.Exclusive)
		if lease.Unavailable(busy) {
			continue
		} else if busy != nil {
			return busy
		}
		// After a crash, no build may find half of a package.
		trash := filepath.Join(dir, "deleted")
		_ = disk.RemoveAll(trash)
		_ = os.Rename(filepath.Join(dir, "cache"), trash)
		err = errors.Join(err, disk.RemoveAll(dir))
		held.Release()
	}
	return err
}
