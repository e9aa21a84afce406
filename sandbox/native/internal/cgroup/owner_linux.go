package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// nameFormat is a group's name: its owner, then a serial number.
const nameFormat = "skilld-%d-%d-%d-%d"

// owner identifies a process even after its pid has been used again.
type owner struct {
	namespace uint64 // the pid namespace's inode
	pid       int
	started   uint64 // clock ticks since boot
}

func ownIdentity() (owner, error) {
	var ns unix.Stat_t
	if err := unix.Stat("/proc/self/ns/pid", &ns); err != nil {
		return owner{}, fmt.Errorf("stat /proc/self/ns/pid: %w", err)
	}
	started, err := startTime("self")
	return owner{namespace: ns.Ino, pid: os.Getpid(), started: started}, err
}

func startTime(pid string) (uint64, error) {
	data, err := os.ReadFile("/proc/" + pid + "/stat")
	if err != nil {
		return 0, err
	}
	// The second field is the command in brackets, and can hold anything.
	stat := string(data)
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	const index = 22 - 3
	if len(fields) <= index {
		return 0, fmt.Errorf("/proc/%s/stat has no start time", pid)
	}
	return strconv.ParseUint(fields[index], 10, 64)
}

func (o owner) groupName(serial uint64) string {
	return fmt.Sprintf(nameFormat, o.namespace, o.pid, o.started, serial)
}

func ownerOf(name string) (o owner, ok bool) {
	if !strings.HasPrefix(name, "skilld-") {
		return o, false
	}
	var serial uint64
	_, err := fmt.Sscanf(name, nameFormat, &o.namespace, &o.pid, &o.started, &serial)
	return o, err == nil && o.pid > 0 && o.groupName(serial) == name
}

// outlived reports whether other has surely ended. In doubt it has not.
func (o owner) outlived(other owner) bool {
	if other == o || other.namespace != o.namespace {
		return false
	}
	if errors.Is(unix.Kill(other.pid, 0), unix.ESRCH) {
		return true
	}
	// A /proc of another pid namespace would describe some other process.
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(o.pid) {
		return false
	}
	started, err := startTime(strconv.Itoa(other.pid))
	return err == nil && started != other.started
}

// Sweep removes the groups of skilld processes that have died. It ends no
// process: a group that is not yet empty waits for the next sweep.
func (t *Tree) Sweep() {
	for _, parent := range t.parents() {
		dir, err := open(parent, ".", unix.O_DIRECTORY)
		if err != nil {
			continue
		}
		names, _ := dir.Readdirnames(0)
		dir.Close()
		for _, name := range names {
			if other, ok := ownerOf(name); ok && t.owner.outlived(other) {
				_ = unix.Rmdir(filepath.Join(parent, name))
			}
		}
	}
}
