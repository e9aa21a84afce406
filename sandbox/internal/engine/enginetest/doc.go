// Package enginetest holds the tests that both engine backends pass: the
// conformance suite, and what concerns engines alone.
package enginetest
