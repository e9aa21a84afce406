package lease

import (
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// ErrOtherHost means that a folder is in use by a process that cannot see this
// one's leases on folders.
var ErrOtherHost = errors.New("it is in use on another host, or through another mount, which locks on folders do not reach")

const (
	// userKey is what every user pins. It lies past the file's content, since
	// locks on SMB also keep readers out.
	userKey = 1 << 30
	// joinTimeout bounds the wait for a process that was suspended while it joined.
	joinTimeout = 10 * time.Second
	// exitTime covers the moment in which a dying process has lost one pin of two.
	exitTime = time.Second
)

// Join registers this process as a user of the folder that holds file, until
// release is called. It fails with [ErrOtherHost] unless all the users see each
// other's leases.
//
// On NFS and most FUSE file systems, a lock on a folder stays within one mount,
// while a lock on a file goes to the server. So each user pins both. A newcomer is
// admitted if it can lock the file for writing, and so is the only user. It is also
// admitted if it sees a pin on the folder, and so is beside one that was admitted.
func Join(file string) (release func(), err error) {
	if err := unix.Access(file, unix.W_OK); errors.Is(err, unix.EROFS) {
		return func() {}, nil // this process can disturb nobody
	} else if err != nil {
		return nil, &fs.PathError{Op: "write", Path: file, Err: err}
	}
	if err := checkFileLocks(file); err != nil {
		return nil, err
	}
	for began := time.Now(); ; time.Sleep(exitTime / 20) {
		late := time.Since(began) > exitTime
		if release, err = tryJoin(file); late || !errors.Is(err, ErrOtherHost) {
			return release, err
		}
	}
}

func tryJoin(file string) (release func(), err error) {
	turn, err := WaitFor(joinTimeout, filepath.Dir(file), Exclusive)
	if err != nil {
		return nil, err
	}
	defer turn.Release()
	onFolder, err := Open(filepath.Dir(file), Shared)
	if err != nil {
		return nil, err
	}
	onFile, err := Open(file, Exclusive|File)
	release = func() {
		onFolder.Release() // first, since it vouches for the other
		onFile.Release()
	}
	if err == nil {
		err = admit(onFile, onFolder)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// admit takes locks on the file, and never just tests for them. A test misses
// locks that an NFSv4 client keeps under a delegation, and on NFSv3 it can miss all.
func admit(onFile, onFolder *Lease) error {
	err := onFile.lockByte(userKey, unix.F_WRLCK)
	if err != nil && !errors.Is(err, ErrHeld) {
		return err
	}
	alone := err == nil
	// This turns the write lock into a pin, with no gap.
	if err := onFile.Pin(userKey); errors.Is(err, ErrHeld) {
		return ErrOtherHost
	} else if err != nil {
		return err
	}
	if beside, err := onFolder.Pinned(userKey); err != nil {
		return err
	} else if !alone && !beside {
		return ErrOtherHost
	}
	return onFolder.Pin(userKey)
}
