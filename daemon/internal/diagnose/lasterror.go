package diagnose

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// regex compiles on first use, so that a process whose runs succeed never does.
// ^ and $ match at each line.
func regex(alternatives ...string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("(?m)" + strings.Join(alternatives, "|")) })
}

// captured returns what the matching alternative of a pattern has captured.
func captured(match []string) string {
	for _, group := range match[min(1, len(match)):] {
		if group != "" {
			return group
		}
	}
	return ""
}

// aside matches the lines that can quote an error without being one: warnings, a
// log's dated lines, a test's verdicts, and the source that bun and pytest echo.
var aside = regex(
	`^\W{0,3}(?:npm )?(?i:warn|warning|info|debug|note|notice)(?:[^\w./-]|$)`, `^\S+:\d+: \w*Warning: `, `^\(node:\d+\) `,
	`^\[?\d{4}[-/]\d\d[-/]\d\d[ T]\d\d:\d\d`,
	`^\s*(?:PASS(?:ED)?|FAIL(?:ED)?|SKIP(?:PED)?|(?:not )?ok|[✔✓✖]) `, `\.\.\. (?:ok|FAIL|skipped)\b`, `^(?:E +)?(?:assert |AssertionError)`,
	`^ *\d+ \| `, `^> `,
)

// These bound the work that a script's output can cause.
const maxLines, maxLine = 150, 2 << 10

// lastError returns the lines of a script's output that can tell why it failed.
// An uncaught exception is the cause, so the script survived whatever came before it.
func lastError(output string) string {
	lines := strings.Split(strings.ReplaceAll(output, "\r\n", "\n"), "\n")
	lines = slices.DeleteFunc(fromNodeCrash(fromTraceback(lines)), func(line string) bool {
		// This warning is all that pip says until it gives up.
		return strings.TrimSpace(line) == "" || len(line) > maxLine || aside().MatchString(line) && !strings.HasPrefix(line, "WARNING: Retrying")
	})
	return strings.Join(lines[max(0, len(lines)-maxLines):], "\n")
}

// ownMistake matches the Python exceptions that do not pass on the one being handled.
var ownMistake = regex(`^(?:Attribute|Index|Key|Name|Type|Value|ZeroDivision)Error\b`)

// fromTraceback returns Python's last chain of exceptions without its source lines, and what follows.
func fromTraceback(lines []string) []string {
	header := func(line string) bool { return strings.HasSuffix(line, "Traceback (most recent call last):") }
	start := lastIndex(lines, header)
	if start < 0 {
		return lines
	}
	exception := ""
	if i := slices.IndexFunc(lines[start+1:], func(line string) bool { return !strings.HasPrefix(line, " ") }); i >= 0 {
		exception = lines[start+1+i]
	}
	switch {
	case strings.HasPrefix(exception, "AssertionError"):
		return nil
	case strings.HasPrefix(exception, "subprocess.CalledProcessError"):
		start = 0 // the child has said why
	case !ownMistake().MatchString(exception):
		for start >= 2 && strings.Contains(lines[start-2], " above exception") {
			start = max(0, lastIndex(lines[:start], header))
		}
	}
	inFrame := false
	return slices.DeleteFunc(lines[start:], func(line string) bool {
		source := inFrame && strings.HasPrefix(line, "    ")
		inFrame = source || strings.HasPrefix(line, `  File "`)
		return source
	})
}

// fromNodeCrash returns Node's report of an uncaught error without its source line.
// The report starts with a place, the source there, and a caret.
func fromNodeCrash(lines []string) []string {
	end := lastIndex(lines, func(line string) bool { return strings.HasPrefix(line, "Node.js v") })
	caret := lastIndex(lines[:max(end, 0)], func(line string) bool { return strings.Contains(line, "^") && strings.Trim(line, " \t^") == "" })
	if caret < 2 {
		return lines
	}
	start := caret - 2
	for _, line := range lines[caret:end] {
		if strings.HasPrefix(line, "AssertionError") {
			return nil
		} else if strings.HasPrefix(line, "Error: Command failed") {
			start = 0 // the child has said why
		}
	}
	return slices.Concat(lines[start:caret-1], lines[caret+1:end], lines[end+1:])
}

func lastIndex(lines []string, match func(string) bool) int {
	for i, line := range slices.Backward(lines) {
		if match(line) {
			return i
		}
	}
	return -1
}
