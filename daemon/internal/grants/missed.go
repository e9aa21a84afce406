package grants

import (
	"fmt"
	"strings"

	"skilld/internal/text"
)

// Missed tells of a command that starts a skill's script, but does not run as that script.
type Missed struct {
	Script string // its container path
	// Obstacle completes "the command has". It is empty if the request did not ask for detection.
	Obstacle string
	// Lacks names what the script would have had, as config.Settings.Beyond does.
	Lacks []string
}

// Advice says how to have the script run as itself.
func (m *Missed) Advice() string {
	if m.Obstacle == "" {
		return "Send it as skill, script and args, or the command with detect_skill."
	}
	const rest = "Keep the pipes, variables and other commands for calls before or after it."
	return fmt.Sprintf("The command has %s. Start the script alone, as `%s ARGUMENTS`, with each argument spelled out; a leading `cd DIR &&`, 2>&1 and a quoted here-document are fine. %s",
		m.Obstacle, text.ShellWord(m.Script), rest)
}

// Hint is empty if nothing that the command lacked can have mattered. A pipe hides
// a script's failure, so grants are named even where the command ended well.
func (m *Missed) Hint(failed bool) string {
	if m == nil || len(m.Lacks) == 0 || !failed && m.Lacks[0] != "secrets" && m.Lacks[0] != "network" && m.Lacks[0] != "mounts" {
		return ""
	}
	return fmt.Sprintf("The script ran without its skill's %s. %s", strings.Join(m.Lacks, " and "), m.Advice())
}
