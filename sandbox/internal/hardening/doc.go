// Package hardening owns the restrictions that every backend puts on a script
// beyond its namespaces: the seccomp filter, the masked paths and the rlimits.
// It only describes them. Each backend applies them in its own way, so that a
// script meets the same rules on all of them.
package hardening
