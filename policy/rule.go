// Package policy turns rules and limits into decisions. It does no I/O.
package policy

// Operation is what a process does to a path.
type Operation string

// The operations.
const (
	Read  Operation = "read"  // open, execute, list
	Write Operation = "write" // create, change, truncate, delete, rename, link, chmod and the like
)

// Mode is a rule's verdict.
type Mode string

// The modes.
const (
	Allow Mode = "allow"
	Deny  Mode = "deny"
)

// Rule is one entry of a permissions list. The first that matches decides.
type Rule struct {
	Operations []Operation
	Paths      []string // doublestar patterns over container paths
	Mode       Mode
	File       string // where the rule is written
	Line       int
}
