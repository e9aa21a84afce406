package machine

import (
	"fmt"
	"strconv"
	"strings"
)

// Size is what a sandbox appears to have.
type Size struct {
	CPUs   int
	Memory int64
}

// Host holds the facts that the made-up files repeat.
type Host struct {
	Size
	// Processor is the first CPU's paragraph of /proc/cpuinfo.
	Processor string
	// Possible and KernelMax bound the numbers of CPUs. They stay true, as
	// allocators index arrays of that size by the CPU that they run on.
	Possible, KernelMax string
	BootTime            int64
}

// File is a made-up file. Its path has no leading slash.
type File struct{ Path, Text string }

// The folders and files that stand in for the kernel's.
const (
	CPUFolder    = "sys/devices/system/cpu"
	CgroupFolder = "sys/fs/cgroup"
	Controllers  = "proc/cgroups"
)

// ProcFiles are among the few in /proc that runc lets a container cover.
var ProcFiles = []string{"proc/cpuinfo", "proc/meminfo", "proc/stat"}

// Files returns [ProcFiles] and what is in [CPUFolder]. Each CPU is a core of one socket.
func (h *Host) Files(s Size) []File {
	all := "0\n"
	if s.CPUs > 1 {
		all = fmt.Sprintf("0-%d\n", s.CPUs-1)
	}
	files := []File{
		{"proc/cpuinfo", h.cpuinfo(s.CPUs)}, {"proc/meminfo", meminfo(s.Memory)}, {"proc/stat", h.stat(s.CPUs)},
		{CPUFolder + "/online", all}, {CPUFolder + "/present", all},
		{CPUFolder + "/possible", h.Possible}, {CPUFolder + "/kernel_max", h.KernelMax},
	}
	socket := mask(0, s.CPUs)
	for cpu := range s.CPUs {
		dir, number := fmt.Sprintf("%s/cpu%d/topology/", CPUFolder, cpu), strconv.Itoa(cpu)+"\n"
		files = append(files,
			File{dir + "core_id", number}, File{dir + "thread_siblings_list", number}, File{dir + "thread_siblings", mask(cpu, cpu+1)},
			File{dir + "physical_package_id", "0\n"}, File{dir + "core_siblings", socket})
	}
	return files
}

// mask writes the CPUs from first up to end as sysfs does, in words of 32 bits.
func mask(first, end int) string {
	var words []string
	for low := (end - 1) / 32 * 32; low >= 0; low -= 32 {
		var word uint32
		for cpu := max(first, low); cpu < min(end, low+32); cpu++ {
			word |= 1 << (cpu - low)
		}
		words = append(words, fmt.Sprintf("%08x", word))
	}
	return strings.Join(words, ",") + "\n"
}

func (h *Host) cpuinfo(cpus int) string {
	var text strings.Builder
	for cpu := range cpus {
		own := map[string]int{
			"processor": cpu, "core id": cpu, "apicid": cpu, "initial apicid": cpu, "physical id": 0, "siblings": cpus, "cpu cores": cpus,
		}
		for line := range strings.SplitSeq(h.Processor, "\n") {
			key, _, _ := strings.Cut(line, ":")
			if value, ok := own[strings.TrimSpace(key)]; ok {
				line = fmt.Sprintf("%s: %d", key, value)
			}
			text.WriteString(line + "\n")
		}
		text.WriteString("\n")
	}
	return text.String()
}

// meminfo has all memory free, and the lines that free, psutil and the like require.
func meminfo(memory int64) string {
	var text strings.Builder
	for _, key := range []string{"MemTotal:", "MemFree:", "MemAvailable:"} {
		fmt.Fprintf(&text, "%-15s %8d kB\n", key, memory>>10)
	}
	for _, key := range []string{"Buffers:", "Cached:", "SwapCached:", "Active:", "Inactive:", "SwapTotal:", "SwapFree:", "Shmem:", "Slab:", "SReclaimable:"} {
		fmt.Fprintf(&text, "%-15s %8d kB\n", key, 0)
	}
	return text.String()
}

// stat is where Node counts CPUs. Each has been idle for a second, so that no total is zero.
func (h *Host) stat(cpus int) string {
	var text strings.Builder
	fmt.Fprintf(&text, "cpu  0 0 0 %d 0 0 0 0 0 0\n", 100*cpus)
	for cpu := range cpus {
		fmt.Fprintf(&text, "cpu%d 0 0 0 100 0 0 0 0 0 0\n", cpu)
	}
	fmt.Fprintf(&text, "intr 0\nctxt 0\nbtime %d\nprocesses 0\nprocs_running 1\nprocs_blocked 0\nsoftirq 0\n", h.BootTime)
	return text.String()
}

// CgroupFiles returns what is in [CgroupFolder] for a sandbox that has no cgroup. They
// are those of both versions, since a program picks one by the host's /proc/self/cgroup.
func (s Size) CgroupFiles() []File {
	const period = 100_000
	memory := fmt.Sprintln(s.Memory)
	return []File{
		{CgroupFolder + "/memory.max", memory}, {CgroupFolder + "/memory.high", "max\n"},
		{CgroupFolder + "/cpu.max", fmt.Sprintln(s.CPUs*period, period)},
		{CgroupFolder + "/memory/memory.limit_in_bytes", memory}, {CgroupFolder + "/memory/memory.soft_limit_in_bytes", memory},
		{CgroupFolder + "/cpu/cpu.cfs_quota_us", fmt.Sprintln(s.CPUs * period)}, {CgroupFolder + "/cpu/cpu.cfs_period_us", fmt.Sprintln(period)},
	}
}

// ControllersV2 is [Controllers] as it was on cgroup v2 before Linux 6.12. A JVM from
// before then ignores its cgroup unless all of these are listed.
const ControllersV2 = "#subsys_name\thierarchy\tnum_cgroups\tenabled\n" +
	"cpuset\t0\t1\t1\ncpu\t0\t1\t1\ncpuacct\t0\t1\t1\nmemory\t0\t1\t1\npids\t0\t1\t1\n"
