package hardening

import "slices"

// These parts of /proc tell of the host or of its kernel's secrets.
var (
	MaskedProcFolders = []string{"/proc/acpi", "/proc/asound", "/proc/scsi"}
	MaskedProcFiles   = []string{
		"/proc/cmdline", "/proc/interrupts", "/proc/kallsyms", "/proc/kcore", "/proc/key-users", "/proc/keys", "/proc/kmsg",
		"/proc/latency_stats", "/proc/sched_debug", "/proc/timer_list", "/proc/timer_stats",
	}
)

// MaskedPaths returns all paths to cover in a container, which also has a /sys.
func MaskedPaths() []string {
	sys := []string{"/sys/block", "/sys/bus", "/sys/class", "/sys/dev", "/sys/devices", "/sys/firmware", "/sys/kernel", "/sys/module"}
	return slices.Concat(MaskedProcFolders, MaskedProcFiles, sys)
}

// ReadOnlyPaths returns the parts of /proc that change the kernel.
func ReadOnlyPaths() []string {
	return []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
}
