// Package grants tests network grants, secrets, requirements and prepared
// packages through the built binary, on each backend. Every server and package
// index in it is the test's own, on the loopback.
package grants
