// Package seccomp owns the system call filter of every backend: Docker's
// default profile, tightened, and its translation for the kernel.
package seccomp
