package soak

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"skilld/internal/testdaemon"
	"skilld/internal/testengine"
)

var backend = flag.String("backend", "native", "native, docker or containerd")

const config = "version: 1\ncommands: true\nlimits: {memory: 128MiB, output: 16KiB}\ncapacity: {runs: 16}\nsessions: {max: 4096}\nresults: {count: 100000}\n"

// daemon runs on the backend that the flag names.
type daemon struct {
	*testdaemon.Daemon
	engine *testengine.Engine // nil for the native one
}

func start(t *testing.T) (d daemon) {
	switch *backend {
	case "docker":
		d.engine = testengine.Docker(t)
	case "containerd":
		d.engine = testengine.Containerd(t)
	}
	d.Daemon = testdaemon.New(t, nil)
	settings := config + "backend: " + *backend + "\n"
	if d.engine != nil {
		settings += "image: " + d.engine.Serve(t, d.Daemon) + "\n"
	}
	d.Write("skilld.yaml", settings)
	d.Start()
	return d
}

// stop ends the daemon, which a build with the race detector does not do cleanly after a race.
func (d daemon) stop(t *testing.T) {
	if _ = d.Process.Signal(syscall.SIGTERM); d.Wait() != 0 {
		t.Errorf("the daemon failed:\n%s", d.Log()[max(0, strings.Index(d.Log(), "DATA RACE")):])
	}
}

type resources struct{ descriptors, goroutines, mounts, cgroups, processes, containers, ephemeralWorkspaces int }

// leftBy counts what the daemon with a pid has on the host.
func (d daemon) leftBy(pid int) (h resources) {
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	h.mounts = strings.Count(string(mounts), d.Dir)
	_ = filepath.WalkDir("/sys/fs/cgroup", func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() && strings.HasPrefix(entry.Name(), "skilld-") && strings.Contains(entry.Name(), fmt.Sprintf("-%d-", pid)) {
			h.cgroups++
		}
		return nil
	})
	if d.engine != nil {
		h.containers = len(d.engine.Containers())
	}
	live, _ := os.ReadDir(filepath.Join(d.Dir, "state/workspaces/live"))
	ofSessions, _ := filepath.Glob(filepath.Join(d.Dir, "state/sessions/*/*"))
	h.ephemeralWorkspaces = len(live) + len(ofSessions)
	return h
}
