package lease

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// ErrOtherHost means that a folder is in use by a process that cannot see this
// one's leases on folders.
var ErrOtherHost = errors.New("a process on another host, or with another mount of it, is using it, and locks on folders do not reach that far")

// exitTime covers the moment in which a dying process has lost one pin of two.
const exitTime = 250 * time.Millisecond

// Join registers this process as a user of the folder that holds file, until
// release is called. It fails with [ErrOtherHost] unless all the users see each
// other's leases.
//
// On NFS and most FUSE file systems, a lock on a folder stays within one mount,
// while a lock on a file goes to the server. So each user pins a random key on
// both. A key that shows on the file alone belongs to a user elsewhere. Since each
// pins before it looks, two that start at once cannot both succeed.
func Join(file string) (release func(), err error) {
	if err := checkFileLocks(file); err != nil {
		return nil, err
	}
	onFolder, err := Open(filepath.Dir(file), Shared)
	if err != nil {
		return nil, err
	}
	onFile, err := Open(file, Shared|File)
	release = func() {
		onFile.Release()
		onFolder.Release()
	}
	key := rand.Uint64()
	if err == nil {
		err = onFolder.Pin(key)
	}
	if err == nil {
		err = onFile.Pin(key)
	}
	if err == nil {
		err = checkPins(onFile, onFolder, 0, keys)
	}
	if errors.Is(err, ErrOtherHost) {
		time.Sleep(exitTime)
		err = checkPins(onFile, onFolder, 0, keys)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// checkPins checks that each key in [from, to) that others pin on the file is
// pinned on the folder too. The kernel names one pin of a range at a time.
func checkPins(onFile, onFolder *Lease, from, to int64) error {
	if from >= to {
		return nil
	}
	pin, err := onFile.conflict(from, to-from)
	if err != nil || pin.Type == unix.F_UNLCK {
		return err
	}
	key := max(pin.Start, from)
	near, err := onFolder.Pinned(uint64(key))
	if err != nil {
		return err
	}
	if !near {
		// Its owner may just have left, which drops the file's pin first.
		if still, err := onFile.Pinned(uint64(key)); err != nil {
			return err
		} else if still {
			return ErrOtherHost
		}
	}
	if err := checkPins(onFile, onFolder, from, key); err != nil {
		return err
	}
	return checkPins(onFile, onFolder, key+1, to)
}
