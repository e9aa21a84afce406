package supervise

import (
	"skilld/sandbox/internal/pipe"
	"skilld/sandbox/internal/watch"
)

// LeftoversIn finds a script's leftovers in its sandbox's /proc. Stdin is the inode
// of the pipe that it began with.
func LeftoversIn(procs watch.Procs, stdin uint64, stdout, stderr *pipe.Reader) *Leftovers {
	return &Leftovers{
		List: func() (watch.Listing, error) { return procs.List(stdin) },
		Kill: procs.Kill,
		Output: func() (int64, bool) {
			return stdout.Count() + stderr.Count(), stdout.Waiting()+stderr.Waiting() > 0
		},
	}
}
