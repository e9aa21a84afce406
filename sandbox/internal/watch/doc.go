// Package watch measures a running sandbox, and leaves all decisions to package
// supervise. Memory, CPU time and processes come from the counters of a [Cgroup],
// or where there is none from a [Watchdog] that samples the sandbox's /proc. Of
// disk space, only deleted files are measured here: package diskusage has the rest.
// A [Listing] tells what the processes that outlive a script are doing.
//
// A process or file that has gone counts as nothing. Any other failure to read,
// such as EMFILE or EIO, is an error.
package watch

import "time"

// Stats is what a script and all that it started have used so far.
type Stats struct {
	CPU         time.Duration
	PeakMemory  int64
	OutOfMemory bool // the memory limit was exceeded
	HitPIDs     bool // the process limit was reached
}
