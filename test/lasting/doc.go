// Package lasting tests what outlives a request, through the built binary: submitted
// runs and sessions.
package lasting
