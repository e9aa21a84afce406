package watch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// The unit of CPU times in /proc, on every architecture that we run on.
const clockTick = 10 * time.Millisecond

// Procs reads a sandbox's own /proc, in which pid 1 is ours and all else is
// the script's.
type Procs struct {
	Dir int // a descriptor of it
}

// Sample is the state of the script's processes at one moment.
type Sample struct {
	CPU    time.Duration // also of those that have exited
	Memory int64         // anonymous and shared memory, resident or swapped out
	Tasks  int64
}

// Sample measures the processes. Forked ones share pages, which are costly to
// tell apart, so that is done only when the plain sum passes exactAbove.
func (p Procs) Sample(exactAbove int64) Sample {
	var s Sample
	var living []string
	for _, pid := range p.list(".") {
		stat := p.read(pid + "/stat")
		// The fields after the name, which can hold anything; the state is first.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) < 18 {
			continue
		}
		number := func(i int) int64 { n, _ := strconv.ParseInt(fields[i], 10, 64); return n }
		s.CPU += time.Duration(number(13)+number(14)) * clockTick
		if pid == "1" {
			continue
		}
		s.CPU += time.Duration(number(11)+number(12)) * clockTick
		s.Tasks += number(17)
		// A first thread that has exited shows no memory, while the others use it.
		if fields[0] == "Z" {
			if threads := p.list(pid + "/task"); len(threads) > 1 {
				pid += "/task/" + threads[len(threads)-1]
			}
		}
		living = append(living, pid)
	}
	sizes := make([]int64, len(living))
	for i, pid := range living {
		sizes[i] = p.resident(pid)
		s.Memory += sizes[i]
	}
	if s.Memory > exactAbove {
		for i, pid := range living {
			if rollup := p.read(pid + "/smaps_rollup"); len(rollup) > 0 {
				s.Memory += sumKiB(rollup, "Pss_Anon:", "Pss_Shmem:", "SwapPss:") - sizes[i]
			} else {
				s.Memory += p.resident(pid) - sizes[i] // if it is exiting, others now carry its share
			}
		}
	}
	return s
}

func (p Procs) resident(pid string) int64 {
	return sumKiB(p.read(pid+"/status"), "RssAnon:", "RssShmem:", "VmSwap:")
}

// OwnThreads counts the threads of pid 1.
func (p Procs) OwnThreads() int64 { return int64(len(p.list("1/task"))) }

// OwnMemory returns the bytes that pid 1 holds and the kernel cannot drop.
func (p Procs) OwnMemory() int64 { return sumKiB(p.read("1/status"), "RssAnon:", "VmPTE:") }

// Unlinked is an [Unlinked] for these processes.
func (p Procs) Unlinked(onDevice func(uint64) bool) (held int64, sure bool) {
	open := map[uint64]bool{}
	pids := p.list(".")
	for _, pid := range pids {
		if pid == "1" {
			continue
		}
		fds, err := p.names(pid + "/fd")
		if errors.Is(err, fs.ErrPermission) && len(p.read(pid+"/cmdline")) > 0 {
			return held, false
		}
		for _, fd := range fds {
			name, link := pid+"/fd/"+fd, make([]byte, unix.PathMax)
			n, _ := unix.Readlinkat(p.Dir, name, link)
			if !bytes.HasSuffix(link[:max(n, 0)], []byte(" (deleted)")) {
				continue
			}
			f, err := statAt(p.Dir, name, true)
			if errors.Is(err, fs.ErrPermission) {
				return held, false
			}
			if err == nil && f.links == 0 && !open[f.id.inode] && (onDevice(f.id.device) || p.onFUSE(name)) {
				open[f.id.inode] = true
				held += f.size
			}
		}
	}
	// A mapping keeps a deleted file too, and does not tell its size.
	for _, pid := range pids {
		for line := range strings.Lines(string(p.read(pid + "/maps"))) {
			var skip string
			var major, minor uint32
			var inode uint64
			if pid == "1" || !strings.HasSuffix(line, " (deleted)\n") {
				continue
			}
			_, err := fmt.Sscanf(line, "%s %s %s %x:%x %d", &skip, &skip, &skip, &major, &minor, &inode)
			if err == nil && onDevice(unix.Mkdev(major, minor)) && !open[inode] {
				return held, false
			}
		}
	}
	return held, true
}

// onFUSE reports whether a file is in a view, which has a device of its own.
func (p Procs) onFUSE(name string) bool {
	fd, err := unix.Openat(p.Dir, name, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var volume unix.Statfs_t
	return unix.Fstatfs(fd, &volume) == nil && volume.Type == unix.FUSE_SUPER_MAGIC
}

func (p Procs) open(name string) (*os.File, error) {
	fd, err := unix.Openat(p.Dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// read returns nothing for a process that has gone.
func (p Procs) read(name string) []byte {
	f, err := p.open(name)
	if err != nil {
		return nil
	}
	defer f.Close()
	data, _ := io.ReadAll(f)
	return data
}

func (p Procs) names(dir string) ([]string, error) {
	f, err := p.open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

// list returns the numbered entries of a folder.
func (p Procs) list(dir string) (numbered []string) {
	names, _ := p.names(dir)
	for _, name := range names {
		if name[0] >= '0' && name[0] <= '9' {
			numbered = append(numbered, name)
		}
	}
	return numbered
}

func sumKiB(text []byte, keys ...string) (total int64) {
	for _, key := range keys {
		if _, rest, found := bytes.Cut(text, []byte("\n"+key)); found {
			value, _, _ := bytes.Cut(rest, []byte("kB"))
			n, _ := strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
			total += n << 10
		}
	}
	return total
}
