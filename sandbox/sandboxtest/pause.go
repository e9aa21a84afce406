package sandboxtest

import (
	"time"

	"skilld/sandbox"
)

var pauseTests = []test{
	{"a pause does not count against the timeout", func(f *fixture) {
		began := time.Now()
		f.process.Limits.Timeout, f.process.MaxPause = 50*time.Millisecond, time.Hour
		f.process.Paused = func() time.Duration { return time.Since(began) }
		f.want(f.bash(`sleep 0.3; echo late`), sandbox.OK, "late\n")
	}},
	{"the timeout goes on after a pause", func(f *fixture) {
		f.process.Limits.Timeout, f.process.MaxPause = 50*time.Millisecond, time.Hour
		f.process.Paused = func() time.Duration { return 100 * time.Millisecond }
		f.want(f.bash(`sleep 20; echo late`), sandbox.Timeout, "")
	}},
}
