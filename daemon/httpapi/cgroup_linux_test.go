package httpapi_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containerd/cgroups/v3"

	"skilld/client"
	"skilld/internal/testdaemon"
)

// smallCgroup makes a cgroup beneath the test's own, and returns a wrapper that runs a command in it.
func smallCgroup(t *testing.T, limit string) []string {
	legacy, unified, err := cgroups.ParseCgroupFileUnified("/proc/self/cgroup")
	if err != nil {
		t.Skip(err)
	}
	own, file := filepath.Join("/sys/fs/cgroup", unified), "memory.max"
	if path, ok := legacy["memory"]; ok {
		own, file = filepath.Join("/sys/fs/cgroup/memory", path), "memory.limit_in_bytes"
	}
	dir, err := os.MkdirTemp(own, "small")
	if err == nil {
		t.Cleanup(func() {
			beneath, _ := filepath.Glob(dir + "/*")
			for _, group := range append(beneath, dir) {
				os.Remove(group)
			}
		})
		err = os.WriteFile(filepath.Join(dir, file), []byte(limit), 0)
	}
	if err != nil {
		t.Skip("cannot make a cgroup with a limit of memory: ", err)
	}
	return []string{"sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, dir}
}

func TestCapacityComesFromTheDaemonsCgroup(t *testing.T) {
	t.Parallel()
	r := rig{t, testdaemon.New(t, map[string]string{"skilld.yaml": withCommands})}
	r.Wrapper = smallCgroup(t, "256M")
	r.Start()

	// No process holds these pages, so the kernel would choose the daemon for its victim.
	const hog = "head -c 350M /dev/zero >/dev/shm/hog; python3 -c 'b = b\"x\" * (350 << 20)'"
	if result := r.command("", hog); result.Status != client.StatusOutOfMemory || !strings.Contains(result.Hint, "192MiB") || !strings.Contains(result.Hint, "cgroup") {
		t.Errorf("got %+v", result)
	}
	if out, _ := r.Command("exec", hog).CombinedOutput(); !strings.Contains(string(out), "192MiB") {
		t.Errorf("without a daemon: %s", out)
	}
	_, err := r.Execute(t.Context(), client.Request{Command: "true", Limits: client.Limits{Memory: "350MiB"}})
	r.wantCode(err, "limit_exceeded")

	finish := r.hold()
	queued := make(chan error)
	go func() { _, err := r.Execute(t.Context(), client.Request{Command: "true"}); queued <- err }()
	r.awaitMetric("skilld_queue_length 1")
	finish()
	r.check(<-queued)
}
