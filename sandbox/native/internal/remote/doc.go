// Package remote starts stubs, and writes the programs of system calls that
// they perform.
package remote
