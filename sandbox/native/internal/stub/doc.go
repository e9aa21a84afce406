// Package stub is a process that makes the system calls it is sent: skilld's
// own binary, started again in new namespaces. Package remote is its other end.
//
// A stub can fork without an exec, which is what makes a sandbox cheap. The
// child has one thread and a copy of a Go runtime that expects more, so it must
// never enter that runtime: no allocation, no stack growth, no scheduler. All
// decisions are therefore made in skilld, and only this loop runs in the child.
//
// It takes over in an init function, and imports next to nothing. Go
// initialises a package as soon as its imports are, so the libraries that the
// rest of skilld links are never initialised.
package stub
