package watch

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
)

// sockets returns the bytes that are queued in the sandbox's TCP and UDP sockets, and
// given diag in its Unix sockets. Listing the former takes the kernel a pass over all of
// the host's, so they count as 0 while the buffers of the whole host would fit in room.
func (s *scan) sockets(room func() int64, diag *SockDiag) (queued int64) {
	var inSandbox, hostPages int64
	for line := range strings.Lines(string(s.read("1/net/sockstat"))) {
		switch kind, _, _ := strings.Cut(line, ":"); kind {
		case "sockets":
			inSandbox = s.number(line[strings.LastIndexByte(line, ' '):], 10)
		case "TCP", "UDP":
			_, pages, _ := strings.Cut(line, " mem ")
			hostPages += s.number(pages, 10)
		}
	}
	if diag != nil {
		inSandbox-- // diag's own
		if inSandbox > 0 {
			queued = s.unixSockets(diag)
		}
	}
	if inSandbox <= 0 || hostPages*int64(os.Getpagesize()) <= room()-queued {
		return queued
	}
	for _, table := range []string{"tcp", "tcp6", "udp", "udp6"} {
		for line := range strings.Lines(string(s.read("1/net/" + table))) {
			const queuesField = 4
			if fields := strings.Fields(line); len(fields) > queuesField && fields[0] != "sl" {
				unsent, unread, _ := strings.Cut(fields[queuesField], ":")
				queued += s.number(unsent, 16) + s.number(unread, 16)
			}
		}
	}
	return queued
}

func (s *scan) number(text string, base int) int64 {
	n, err := strconv.ParseInt(strings.TrimSpace(text), base, 64)
	if err != nil {
		s.err = cmp.Or(s.err, fmt.Errorf("read the sandbox's /proc/net: %w", err))
	}
	return n
}

// OverWithSockets reports whether socket buffers take the group past its memory limit.
// Only cgroup v1 needs this check: it counts them apart, and not at all unless
// memory.kmem.tcp.limit_in_bytes was set, which runc does not do.
func (g *Cgroup) OverWithSockets(procs Procs, limit int64) (bool, error) {
	// Most sandboxes have no socket, and the kernel takes a while to sum up memory.stat.
	var statErr error
	others := sync.OnceValue(func() int64 {
		stat, err := os.ReadFile(filepath.Join(g.memoryDir, "memory.stat"))
		anonymous, anonymousErr := countIn(stat, "rss ")
		shared, sharedErr := countIn(stat, "shmem ")
		statErr = cmp.Or(err, anonymousErr, sharedErr)
		return anonymous + shared
	})
	var buffers counter
	if err := buffers.open(g.memoryDir, "memory.kmem.tcp.usage_in_bytes", ""); err != nil {
		return false, err
	}
	defer buffers.file.Close()
	counted, countedErr := buffers.read()
	var queued int64
	err := procs.scan(func(s *scan) { queued = s.sockets(func() int64 { return limit - others() }, nil) })
	if err := cmp.Or(statErr, countedErr, err); err != nil || max(counted, queued) == 0 {
		return false, err
	}
	total := others() + max(counted, queued)
	g.raisePeak(total)
	return total > limit, statErr
}
