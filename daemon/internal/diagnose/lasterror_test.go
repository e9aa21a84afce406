package diagnose

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// Output is cut in the middle and mixed from many processes, so the parts of a
// traceback can come in any order.
func TestLastErrorKeepsOnlyLinesOfTheOutput(t *testing.T) {
	parts := []string{
		"", "Traceback (most recent call last):", `  File "x.py", line 1`, "    source", "KeyError: 'x'", "RuntimeError", "AssertionError",
		"subprocess.CalledProcessError", "During handling of the above exception, another exception occurred:",
		"x.js:1", "  ^", "Error: Command failed", "Node.js v20.0.0", "Warning: x", "\xff",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		lines := make([]string, random.IntN(12))
		for i := range lines {
			lines[i] = parts[random.IntN(len(parts))]
		}
		rest := lines
		for line := range strings.Lines(lastError(strings.Join(lines, "\n"))) {
			i := slices.Index(rest, strings.TrimSuffix(line, "\n"))
			if i < 0 || strings.HasPrefix(line, "Warning") {
				t.Fatalf("%q gave the line %q", lines, line)
			}
			rest = rest[i+1:]
		}
	}
}

func TestOnlyAForkShowsTheProcessLimit(t *testing.T) {
	for stderr, want := range map[string]bool{
		"bash: fork: retry: Resource temporarily unavailable": true,
		"sh: 0: Cannot fork":                   true,
		"RuntimeError: can't start new thread": true,
		"Error: spawn sleep EAGAIN":            true,
		"  File \"subprocess.py\", line 1883, in _execute_child\n    self.pid = _fork_exec(\n               ^^^^^^^^^^^\n" +
			"BlockingIOError: [Errno 11] Resource temporarily unavailable": true,
		"  File \"x.py\", line 1, in <module>\n    os.read(r, 1)\nBlockingIOError: [Errno 11] Resource temporarily unavailable": false,
		"Error: EAGAIN: resource temporarily unavailable, read":                                                                 false,
		"flock: Resource temporarily unavailable":                                                                               false,
	} {
		if cannotFork().MatchString(stderr) != want {
			t.Errorf("%q: want %t", stderr, want)
		}
	}
}
