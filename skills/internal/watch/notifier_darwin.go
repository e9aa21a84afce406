package watch

import "syscall"

// notifier is never made on macOS, whose file events arrive with a delay.
type notifier struct{}

func newNotifier() *notifier                     { return nil }
func (*notifier) add(string, bool) error         { return errUnwatchable }
func (*notifier) drain() (changed, written bool) { return true, true }
func (*notifier) sweep()                         {}
func (*notifier) close() error                   { return nil }

func deviceAndChange(stat *syscall.Stat_t) (uint64, int64) {
	return uint64(stat.Dev), stat.Ctimespec.Nano()
}
