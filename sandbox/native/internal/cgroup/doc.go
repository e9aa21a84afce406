// Package cgroup owns the control groups that limit and measure native
// sandboxes on Linux: where they can be made, their files on cgroup v1 and v2,
// and their removal.
//
// A Tree is the place for groups, always beneath a cgroup of skilld's own, so
// that limits on skilld also bind its scripts. A Group holds one sandbox. The
// package moves no process but skilld itself; a sandbox joins its group through
// the files that the group hands out.
package cgroup
