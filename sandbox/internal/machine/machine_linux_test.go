package machine

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"skilld/sandbox/internal/contract"
)

func TestALargeHost(t *testing.T) {
	host := &Host{Size: Size{CPUs: 128, Memory: 512 << 30}, Possible: "0-127\n", Processor: "processor\t: 0\nmodel name\t: X: 1\ncpu cores\t: 64"}
	if got := host.Within(contract.Limits{CPUs: 4096, Memory: 1 << 50}); got != host.Size {
		t.Errorf("limits above the host's size give %v", got)
	}
	files := map[string]string{}
	for _, file := range host.Files(host.Within(contract.Limits{CPUs: 33.1, Memory: 1 << 30})) {
		files[strings.TrimPrefix(file.Path, CPUFolder+"/")] = file.Text
	}
	for name, want := range map[string]string{
		"online": "0-33\n", "possible": "0-127\n", "cpu34/topology/core_id": "",
		"cpu33/topology/thread_siblings": "00000002,00000000\n", "cpu0/topology/core_siblings": "00000003,ffffffff\n",
	} {
		if files[name] != want {
			t.Errorf("%s holds %q, want %q", name, files[name], want)
		}
	}
	if got := files["proc/cpuinfo"]; !strings.HasSuffix(got, "\n\nprocessor\t: 33\nmodel name\t: X: 1\ncpu cores\t: 34\n\n") {
		t.Errorf("cpuinfo holds %q", got)
	}
}

func TestNarrowKeepsToTheAllowedCPUs(t *testing.T) {
	set := func(cpus ...int) (s unix.CPUSet) {
		for _, cpu := range cpus {
			s.Set(cpu)
		}
		return s
	}
	allowed := set(2, 3, 5, 64, 65, 127)
	for first, want := range map[int]unix.CPUSet{0: set(2, 3, 5, 64), 2: set(5, 64, 65, 127), 5: set(127, 2, 3, 5)} {
		if got := *narrow(&allowed, first, 4); got != want {
			t.Errorf("from %d: got %x, want %x", first, got, want)
		}
	}
}
