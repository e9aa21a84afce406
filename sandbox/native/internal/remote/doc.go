// Package remote starts puppets, and writes the programs of system calls that
// they perform.
package remote
