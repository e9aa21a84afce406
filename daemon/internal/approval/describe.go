package approval

import (
	"fmt"
	"strconv"
	"strings"

	"skilld/client"
	"skilld/internal/text"
	"skilld/policy"
)

// maxShown is how many bytes of one value a person is shown.
const maxShown = 2000

// Describe words an approval for a person, in lines. Whatever a model or a script chose is
// quoted and on one line, and the question comes last, so none of it can pose as either.
func Describe(a client.Approval) string {
	var lines []string
	add := func(label string, values ...string) {
		if joined := strings.Join(values, ""); joined != "" {
			lines = append(lines, label+": "+quote(values))
		}
	}
	add("skill", a.Skill)
	add("script", a.Script)
	add("command", a.Command)
	add("arguments", a.Args...)
	add("folder", a.Cwd)
	add("variables", a.EnvNames...)
	add("secret variables", a.SecretNames...)
	add("the session's variables", a.ExportedNames...)
	add("workspace", a.Workspace)
	lines = append(lines, "asked by: "+text.Printable(a.Rule, ""))
	verb := map[policy.Operation]string{
		policy.Read: "reading", policy.Write: "writing", Connect: "a connection to", Run: "a run of", Session: "a session with",
	}[policy.Operation(a.Operation)]
	// A path is never cut, since its end matters most.
	return strings.Join(append(lines, fmt.Sprintf("Allow %s %q?", verb, a.Path)), "\n")
}

func quote(values []string) string {
	var quoted []string
	room, left := maxShown, 0
	for _, value := range values {
		shown := value[:text.Whole([]byte(value[:max(min(len(value), room), 0)]))]
		if len(value) <= room {
			shown = value
		}
		if room > 0 {
			quoted = append(quoted, strconv.Quote(shown))
		} else {
			left++
		}
		room, left = room-len(value)-1, left+len(value)-len(shown)
	}
	if left > 0 {
		quoted = append(quoted, fmt.Sprintf("and %d more bytes that are NOT SHOWN", left))
	}
	return strings.Join(quoted, " ")
}
