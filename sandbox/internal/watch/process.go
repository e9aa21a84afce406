package watch

import "time"

// Listing is a sandbox's living processes at one moment, without init.
type Listing struct {
	Processes []Process
	CPU       time.Duration // so far, also of those that have exited
}

// Process says what one process is doing.
type Process struct {
	PID, Parent string
	Name        string // of its program
	// Piped says that its stdin is a pipe, and not the one that the script began with.
	Piped bool
	// Runnable says that a thread has a CPU, or waits for one.
	Runnable bool
	// Asleep says that all threads wait for a timer, for input or for a child. One
	// that waits for a file system, or for room in a pipe, is not asleep.
	Asleep bool
	// Switches changes whenever a process that is asleep has run in between.
	Switches int64
}
