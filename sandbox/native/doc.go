// Package native is the embedded backend: Linux namespaces, seccomp and cgroups,
// with no engine, image store or root. It needs Linux 5.14.
//
// A sandbox's first process is the running binary, started again; importing
// this package is all that a program has to do for that.
package native
