// Package machine makes a sandbox look like a machine of the size of its limits.
//
// Runtimes size their heaps and thread pools from what the kernel says of the host,
// and on a large host they then run into the limits. They ask in three ways:
//
//   - They read /proc and /sys. A backend covers those files with made-up ones.
//   - They read their cgroup. A backend shows the run's own, or made-up files
//     where there is none.
//   - They count the CPUs in their affinity mask, which [Affinity] narrows.
//
// None of this enforces a limit. A script can ignore the files and widen its mask.
package machine
