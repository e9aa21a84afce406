// Package backends tests, through the built binary, that the same request and
// policy give the same result on every backend.
package backends
