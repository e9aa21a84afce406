// Package server is a session's agent: the end of package agent that runs in the sandbox.
//
// It takes over the binary in an init function, and keeps in its memory whatever was
// initialised before that. Go initialises packages in the order of their paths, as far
// as imports allow, and nearly every library waits for time or unicode. So this package
// imports nothing that needs those two, and starts before all the libraries.
//
// That leaves it system calls. One goroutine polls stdin and every pipe, socket and
// child. Stdin and stdout carry streams in yamux's format, of which mux_linux.go has the
// accepting half.
package server
