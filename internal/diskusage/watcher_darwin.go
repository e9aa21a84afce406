package diskusage

// watcher is never made on macOS, where every measurement is a walk.
type watcher struct{}

func newWatcher(int, string) *watcher { return nil }
func watchLimit() int                 { return 0 }
func hasMountBeneath(string) bool     { return true }

func (*watcher) add(*folder, int) bool { return false }
func (*watcher) remove(*folder)        {}
func (*watcher) read() ([]task, bool)  { return nil, true }
func (*watcher) close()                {}

func onLocalVolume(int) bool { return false }
