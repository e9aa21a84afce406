package gate

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// actAs ties the goroutine to its thread and, in a process of root's, leaves the
// thread only the file access of owner. The host's kernel then decides what the
// owner may do, and what is created is the owner's from the start.
func actAs(owner fuse.Owner) (restore func() error, err error) {
	runtime.LockOSThread()
	if unix.Geteuid() != 0 {
		return func() error {
			runtime.UnlockOSThread()
			return nil
		}, nil
	}

	capHeader := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var caps [2]unix.CapUserData
	groups, err := unix.Getgroups()
	if err = errors.Join(err, unix.Capget(&capHeader, &caps[0])); err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	// The thread must live on: its end would kill any child that it once
	// started with a parent-death signal.
	restore = func() error {
		err := errors.Join(
			unix.Capset(&capHeader, &caps[0]),
			setIdentity(0, unix.Getegid(), groups),
			unix.Capset(&capHeader, &caps[0]))
		if err == nil {
			runtime.UnlockOSThread()
		}
		return err
	}

	// Passthrough needs CAP_SYS_ADMIN, which opens no file.
	kept := caps
	kept[0].Effective &= 1 << unix.CAP_SYS_ADMIN
	kept[1].Effective = 0
	if err := errors.Join(setIdentity(int(owner.Uid), int(owner.Gid), nil), unix.Capset(&capHeader, &kept[0])); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot act as the folder's owner, %d:%d: %w", owner.Uid, owner.Gid, err), restore())
	}
	return restore, nil
}

// setIdentity changes this thread alone, unlike its namesakes in package syscall.
func setIdentity(uid, gid int, groups []int) error {
	if now, err := unix.Getgroups(); err != nil || len(now)+len(groups) > 0 {
		// A user namespace may forbid this, and then the groups are the user's own.
		if err := unix.Setgroups(groups); err != nil && uid != 0 {
			return err
		}
	}
	// These calls report no error, so ask what they did.
	_ = unix.Setfsgid(gid)
	_ = unix.Setfsuid(uid)
	nowGID, _ := unix.SetfsgidRetGid(-1)
	nowUID, _ := unix.SetfsuidRetUid(-1)
	if nowUID != uid || nowGID != gid {
		return unix.EPERM
	}
	return nil
}
