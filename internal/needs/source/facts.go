// Package source reads one file of a skill, and tells what it uses. It does no I/O.
//
// Python and JavaScript are read as tokens, not as syntax trees. That is enough to
// tell code from comments and strings, and a function from the module's top level, and
// it works on TypeScript, on any version of Python and on the fragments in a manual.
// Whether an import is the skill's own module is for the caller to decide.
package source

// Kind is what a [Fact] is about.
type Kind uint8

// The kinds of fact.
const (
	PythonImport Kind = iota // Name is dotted, with the leading dots of a relative import
	NodeImport               // Name is the specifier
	Pip                      // a package that is installed or declared by Name
	NPM
	Program
	Variable
	Host   // Name is host:port
	Script // Name is the end of the path of a file that is run or sourced
)

// Time says when a line of code runs.
type Time uint8

// The times, earliest first.
const (
	OnLoad Time = iota // whenever the file is run or imported
	AsMain             // at once if the file is run, and not if it is imported
	Later              // in a function, or under a condition
)

// Fact is one use of something outside the file.
type Fact struct {
	Kind Kind
	Name string
	Line int
	Time Time
	// Optional is set if the code goes on without it.
	Optional bool
	// Guessed is set for a host whose URL was not seen to reach a request.
	Guessed bool
	// Members are the names after `from Name import`, any of which may be a module.
	Members []string
	// Alternatives are the modules that are imported if this one is missing.
	Alternatives []string
	// Spec is a package as it was written, if that has extras or a version.
	Spec string
}

// maxNesting bounds the recursion into strings inside strings.
const maxNesting = 32
