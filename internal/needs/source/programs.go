package source

import (
	"slices"
	"strings"

	"skilld/internal/needs/names"
)

// program looks for a call at the word i that starts a program, or asks for one.
func (r *reader) program(i int) {
	if r.is(i, "$") && r.at(i+1).kind == str { // the shell of Bun and of zx
		r.commandAt(i+1, i+1)
		return
	}
	if !r.is(i+1, "(") || r.isAny(i-1, "def", "function") {
		return
	}
	receiver := ""
	if r.is(i-1, ".") {
		if receiver = r.at(i - 2).text; receiver == ")" {
			receiver = r.at(i - 3).text // require("child_process").exec
		}
	}
	switch callee := r.tokens[i].text; {
	case callee == "which" || callee == "find_executable":
		if name, ok := r.constant(i + 2); ok && isProgram(name) {
			f := r.fact(probed, name, i)
			if f.Time = Later; r.insists(r.chainStart(i), r.next(i+1)) {
				f.Kind = Program
			}
			r.facts = append(r.facts, f)
		}
	case startsProgram(receiver, callee) && (r.startsPrograms || receiver == "os"):
		if t := r.at(i + 2); t.kind != word {
			r.commandAt(i+2, i+2)
		} else if r.isAny(i+3, ",", ")", "+") {
			for _, value := range r.values[t.text] {
				r.commandAt(value, value)
			}
		}
	case r.startsPrograms && isRunner(callee):
		if first, _, _ := strings.Cut(r.at(i+2).text, " "); r.at(i+2).kind == str && knownProgram(first) {
			r.commandAt(i+2, i+2)
		}
	}
}

func startsProgram(receiver, callee string) bool {
	switch receiver {
	case "subprocess", "sp":
		return slices.Contains([]string{"run", "call", "check_call", "check_output", "Popen", "getoutput", "getstatusoutput"}, callee)
	case "os":
		return callee == "system" || callee == "popen" || strings.HasPrefix(callee, "exec")
	case "", "Bun", "cp", "child_process", "node:child_process", "childProcess", "asyncio":
		return slices.Contains([]string{
			"Popen", "check_call", "check_output", "create_subprocess_exec", "create_subprocess_shell",
			"spawn", "spawnSync", "exec", "execSync", "execAsync", "execFile", "execFileSync", "execFileAsync", "execa", "execaSync",
		}, callee)
	}
	return false
}

// isRunner reports whether a name is like that of a command, or of a helper that runs one.
func isRunner(name string) bool {
	name = strings.ToLower(name)
	return containsAny(name, "run", "cmd", "command", "spawn", "argv") && !containsAny(name, "error", "exception", "trunc") || strings.Trim(name, "_") == "sh"
}

func knownProgram(name string) bool {
	_, known := names.LookProgram(name)
	return known
}

// likelyCommand takes a list that starts with a known program, where its way to the call cannot be seen.
func (r *reader) likelyCommand(i int) {
	if first, _ := r.literal(i + 1); !r.startsPrograms || !knownProgram(first) {
		return
	}
	second, _ := r.literal(i + 3)
	if strings.HasPrefix(second, "-") || r.is(i-1, "(") && isRunner(r.at(i-2).text) || isRunner(r.assignee(i)) && !knownProgram(second) {
		r.commandAt(i, i+1)
	}
}

// commandAt takes the list or the string at i as a command. Place is the token to cite.
func (r *reader) commandAt(i, place int) {
	if r.taken[i] || r.at(i).dead {
		return
	}
	r.taken[i] = true
	var facts []Fact
	switch t := r.at(i); {
	case r.is(i, "["):
		facts = command(r.words(i), 1)
	case t.kind != str:
	case !strings.Contains(t.text, " ") && r.is(i+1, ",", "["):
		facts = command(append([]string{t.text}, r.words(i+2)...), 1)
	default:
		facts, _ = parseShell(strings.ReplaceAll(t.text, hole, "${_}"), 1)
		facts = slices.DeleteFunc(facts, func(f Fact) bool { return f.Kind == Definition })
	}
	at := r.at(place)
	for j := range facts {
		facts[j].Line = 1
	}
	r.facts = append(r.facts, embedded(facts, int(at.line), at.optional)...)
}

// words returns the items of the list at i, with a hole for each that is not a constant.
func (r *reader) words(i int) (words []string) {
	for j, end := i+1, int(r.at(i).pair); j < end && len(words) < 64; j++ {
		item, ok := r.constant(j)
		switch {
		case r.is(j, "sys", ".", "executable"):
			item = "python3"
		case !ok || !r.isAny(j+1, ",", "]"):
			item = hole
		}
		words = append(words, item)
		for j < end && !r.is(j, ",") {
			j = r.next(j)
		}
	}
	return words
}
