package initproc

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"skilld/internal/refusal"
	"skilld/sandbox/internal/contract"
	"skilld/sandbox/internal/engine/wire"
)

func TestADroppedLimitIsNamed(t *testing.T) {
	limits := contract.Limits{Memory: 4096, PIDs: 20, CPUs: 0.5}
	applied := map[string]string{
		"memory.max": "4096", "memory.swap.max": "0", "pids.max": "20", "cpu.max": "50000 100000",
		"memory/memory.limit_in_bytes": "4096", "memory/memory.memsw.limit_in_bytes": "4096", "pids/pids.max": "20",
		"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000",
	}
	for _, c := range []struct {
		v2                bool
		file, value, want string
	}{
		{true, "", "", "<nil>"},
		{true, "memory.max", "max", "memory limit"},
		{true, "memory.swap.max", "4096", "swap"},
		{true, "pids.max", "21", "process limit"},
		{true, "cpu.max", "max 100000", "CPU limit"},
		{true, "cpu.max", "", "CPU limit"},
		{false, "", "", "<nil>"},
		{false, "memory/memory.limit_in_bytes", "9223372036854771712", "memory limit"},
		{false, "memory/memory.memsw.limit_in_bytes", "", "swap"},
		{false, "pids/pids.max", "max", "process limit"},
		{false, "cpu/cpu.cfs_quota_us", "-1", "CPU limit"},
		{false, "cpu/cpu.cfs_period_us", "50000", "CPU limit"},
	} {
		files := maps.Clone(applied)
		files[c.file] = c.value
		if err := confirm(limits, c.v2, true, func(name string) string { return files[name] }); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("with %s %q: got %v, want %s", c.file, c.value, err, c.want)
		}
	}
}

func TestACgroupThatCannotBeReadIsNotAMissingOne(t *testing.T) {
	root := t.TempDir() + "/"
	if _, err := openCgroup(root); !strings.Contains(fmt.Sprint(err), "no usable cgroup") {
		t.Errorf("with no files: %v", err)
	}
	for _, name := range []string{"cgroup.controllers", "memory.peak", "memory.events", "pids.events", "cpu.stat"} {
		// A read at address 0 fails with EIO.
		if err := os.Symlink("/proc/self/mem", root+name); err != nil {
			t.Fatal(err)
		}
	}
	_, err := openCgroup(root)
	if _, code := refusal.Of(err); code != "limit_unenforceable" || !errors.Is(err, unix.EIO) {
		t.Errorf("with EIO: %s, %v", code, err)
	}
}

func TestItRefusesToStartByHand(t *testing.T) {
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = []string{wire.Variable + "=1"}
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != 125 || !strings.Contains(string(out), "only skilld starts this process") {
		t.Errorf("%v: %s", cmd.ProcessState, out)
	}
}
