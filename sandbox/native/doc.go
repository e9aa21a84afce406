// Package native is the embedded backend: Linux namespaces, seccomp and cgroups,
// with no engine, image store or root. It needs Linux 5.14.
//
// Sandboxes are forked from the running binary, started again; importing this
// package is all that a program has to do for that. docs/sandbox.md has the design.
package native
