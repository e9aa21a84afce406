package diagnose

import (
	"strings"

	"skilld/sandbox"
)

var (
	startsPython = regex(`\bpython[\d.]*\b`, `\buv run\b`)
	// mayPrint also matches the name of a script, whose text is not at hand.
	mayPrint = regex(`\bprint\(`, `\bsys\.stdout\b`, `\.py\b`)
	flushes  = regex(`\bpython[\d.]* -[A-Za-z]*u`, `\bPYTHONUNBUFFERED\b`, `\bflush *= *True`, `\bstdout\.flush\(`, `\bline_buffering\b`)
)

// lostBuffer tells that a Python which was killed took its buffered output along.
// skilld does not set PYTHONUNBUFFERED for all: it makes printing several times
// slower, and Python then drops the rest of a write that a signal interrupts.
func (e *ending) lostBuffer() string {
	killed := e.Outcome.Status == sandbox.Timeout || e.Outcome.Status == sandbox.OutOfMemory || e.Outcome.Status == sandbox.DiskLimit
	if !killed || e.Env["PYTHONUNBUFFERED"] != "" {
		return ""
	}
	source := e.source()
	python := strings.HasSuffix(e.spec.Script, ".py") || startsPython().MatchString(source)
	if !python || !mayPrint().MatchString(source) || flushes().MatchString(source) {
		return ""
	}
	return "Python buffers stdout, so the last of what it printed may be missing; to see it, print with flush=True or set PYTHONUNBUFFERED=1."
}
