package cases

import (
	"fmt"
	"slices"
	"strings"

	"skilld/internal/text"
)

// Summary counts results by outcome.
type Summary struct {
	Passed  int `json:"passed"`
	Failed  int `json:"failed"`
	Errors  int `json:"errors"`
	Skipped int `json:"skipped"`
}

// Count sums up results.
func Count(results []Result) Summary {
	counts := map[Outcome]int{}
	for _, r := range results {
		counts[r.Outcome]++
	}
	return Summary{counts[Passed], counts[Failed], counts[Errored], counts[Skipped]}
}

// OK reports whether a case passed, and none went wrong.
func (s Summary) OK() bool { return s.Passed > 0 && s.Failed+s.Errors == 0 }

func (s Summary) String() string {
	return fmt.Sprintf("%d passed, %d failed, %d in error, %d skipped", s.Passed, s.Failed, s.Errors, s.Skipped)
}

func (r Result) title() string { return Printable(r.Skill+"/"+r.Name, "") }

// Printable is [text.Printable], and also breaks the mark by which GitHub's
// runner finds a command anywhere in a line.
func Printable(s, keep string) string {
	return strings.ReplaceAll(text.Printable(s, keep), "##[", `##\x5b`)
}

// detail is all that helps to see why a case did not pass.
func (r Result) detail() string {
	parts := slices.Clone(r.Messages)
	if r.Run != nil {
		for _, d := range r.Run.Denials[:min(len(r.Run.Denials), shownLines)] {
			parts = append(parts, fmt.Sprintf("denied: %s %q: %s", d.Operation, d.Path, d.Rule))
		}
		shown := slices.ContainsFunc(r.Messages, func(m string) bool { return strings.HasPrefix(m, "stderr ") })
		if stderr := strings.TrimRight(r.Run.Stderr, "\n"); stderr != "" && !shown {
			lines := strings.Split(stderr, "\n")
			parts = append(parts, "stderr ends with:\n"+sample(strings.Join(lines[max(0, len(lines)-shownLines):], "\n")))
		}
		if r.Run.Hint != "" {
			parts = append(parts, "hint: "+r.Run.Hint)
		}
	}
	return Printable(strings.Join(parts, "\n"), "\n\t")
}

// Text returns the result for a terminal or a log. No line of it starts with a
// script's or a skill's own text, which could pass for a verdict or a command.
func (r Result) Text() string {
	switch r.Outcome {
	case Passed:
		return fmt.Sprintf("ok    %s (%d ms)\n", r.title(), r.WallMS)
	case Skipped:
		return fmt.Sprintf("skip  %s: %s\n", r.title(), Printable(r.Messages[0], ""))
	}
	verdict, where := "FAIL ", Printable(r.File, "")
	if r.Outcome == Errored {
		verdict = "ERROR"
	}
	if r.Line > 0 {
		where = fmt.Sprintf("%s:%d", where, r.Line)
	}
	return fmt.Sprintf("%s %s (%s)\n    | %s\n", verdict, r.title(), where, strings.ReplaceAll(r.detail(), "\n", "\n    | "))
}

// Annotation returns the workflow command by which GitHub Actions marks a case
// that went wrong, or nothing. File is the path of its file in the repository.
func (r Result) Annotation(file string) string {
	if r.Outcome == Passed || r.Outcome == Skipped {
		return ""
	}
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	property := func(s string) string { return strings.NewReplacer(":", "%3A", ",", "%2C").Replace(data.Replace(s)) }
	return fmt.Sprintf("::error file=%s,line=%d,title=%s::%s\n",
		property(Printable(file, "")), max(r.Line, 1), property(r.title()), data.Replace(r.detail()))
}
