package agent

import (
	"slices"
	"strings"
	"time"

	"skilld/daemon/internal/agent/wire"
	"skilld/internal/programs"
)

// saveState is read by bash before a command. At its exit, it writes its folder and
// its exported variables to a file, with a NUL after each and one more at the end.
const saveState = `exec 3<&-
__skilld_save() {
	local __file=` + wire.StateFile + `$$ __name __names __state=("$PWD")
	builtin compgen -e >|"$__file"; builtin mapfile -t __names <"$__file"
	for __name in "${__names[@]}"; do __state+=("$__name=${!__name}"); done
	builtin printf '%s\0' "${__state[@]}" '' >|"$__file"
}
trap '{ builtin set +euxv; __skilld_save; } 2>/dev/null' EXIT
unset BASH_ENV
if [[ ${_SKILLD_BASH_ENV-} ]]; then export BASH_ENV=$_SKILLD_BASH_ENV; unset _SKILLD_BASH_ENV; . "$BASH_ENV"; fi
if [[ ${_SKILLD_POSIXLY_CORRECT+set} ]]; then export POSIXLY_CORRECT=$_SKILLD_POSIXLY_CORRECT; unset _SKILLD_POSIXLY_CORRECT; fi
`

// startRequest asks for a command.
func startRequest(p Command) wire.Request {
	r := wire.Request{Env: p.Env, Dir: p.Dir, MergeStderr: p.MergeStderr}
	for _, args := range p.Commands {
		places := programs.Places(args[0], p.Env)
		// One wrong `export PATH` would otherwise leave the session with no way to undo it.
		if args[0] == "bash" {
			places = append(places, "/usr/local/bin/bash", "/usr/bin/bash", "/bin/bash")
		}
		r.Commands = append(r.Commands, wire.Command{Programs: places, Args: args})
	}
	if p.Save {
		r.Startup, r.Env = saveState, append(slices.Clone(p.Env), "BASH_ENV=/dev/fd/3")
		for i, variable := range p.Env {
			// With either, bash would not read saveState.
			if strings.HasPrefix(variable, "BASH_ENV=") || strings.HasPrefix(variable, "POSIXLY_CORRECT=") {
				r.Env[i] = "_SKILLD_" + variable
			}
		}
	}
	return r
}

func exitOf(r wire.Reply) Exit {
	exit := Exit{Code: r.Status.ExitStatus(), CPU: time.Duration(r.CPU), PeakMemory: r.PeakMemory, Detached: r.Detached, TooLarge: len(r.State) > MaxState}
	if r.Status.Signaled() {
		exit.Code = 128 + int(r.Status.Signal())
	}
	// An empty field ends it, so that one which was cut short does not count.
	if state, whole := strings.CutSuffix(r.State, "\x00\x00"); whole && !exit.TooLarge {
		fields := strings.Split(state, "\x00")
		exit.Dir, exit.Env = fields[0], map[string]string{}
		for _, variable := range fields[1:] {
			name, value, _ := strings.Cut(variable, "=")
			exit.Env[name] = value
		}
	}
	return exit
}
