package resolve

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"skilld/client"
	"skilld/daemon/internal/grants"
	"skilld/internal/refusal"
	"skilld/policy"
)

// The size limits of a request. The kernel takes 128 KiB for one argument and,
// with the usual stack limit, 2 MiB for all.
const (
	maxArgs      = 4096
	maxVariables = 256
	maxArgument  = 128<<10 - 1
	maxArguments = 1 << 20
	maxName      = 4096
	maxCommand   = 4 << 20
)

var errNUL = invalidRequest("an argument, variable, command or cwd cannot hold a NUL character")

func invalidRequest(format string, args ...any) error {
	return refusal.Invalid.Errorf("invalid_request", format, args...)
}

func tooLarge(format string, args ...any) error {
	return refusal.TooLarge.Errorf("request_too_large", format, args...)
}

// checkRequest refuses a request for its shape or size, whoever sends it.
func checkRequest(r client.Request) error {
	switch {
	case r.Command != "" && (r.Script != "" || len(r.Args) > 0):
		return invalidRequest("give either command, or skill with script and args")
	case r.Command == "" && (r.Skill == "" || r.Script == ""):
		return invalidRequest("give skill and script, or command")
	case r.Terminal != nil && (r.Command == "" || r.DetectSkill || len(r.Command) > maxArgument):
		return invalidRequest("a terminal is for a command of under 128 KiB, without detect_skill")
	case r.Terminal != nil && (min(r.Terminal.Rows, r.Terminal.Columns) < 0 || max(r.Terminal.Rows, r.Terminal.Columns) > 65535):
		return invalidRequest("a terminal has from 1 to 65535 rows and columns")
	case r.Stdin != "" && len(r.StdinBase64) > 0:
		return invalidRequest("give stdin or stdin_base64, not both")
	case max(len(r.Skill), len(r.Script), len(r.Cwd)) > maxName:
		return tooLarge("cwd and the name of a skill or script are limited to %d bytes", maxName)
	case len(r.Command) > maxCommand:
		return tooLarge("a command is limited to 4 MiB; pass larger input by stdin or a file")
	case strings.Contains(r.Command, "\x00") || strings.Contains(r.Cwd, "\x00"):
		return errNUL
	case len(r.Args) > maxArgs:
		return tooLarge("%d arguments are more than the limit of %d", len(r.Args), maxArgs)
	case len(r.Env) > maxVariables:
		return tooLarge("%d variables are more than the limit of %d", len(r.Env), maxVariables)
	}
	if err := cmp.Or(CheckStdin(int64(len(r.Stdin)+len(r.StdinBase64))), checkSecrets(r.Secrets, r.Env)); err != nil {
		return err
	}
	texts := slices.Clone(r.Args)
	for _, name := range slices.Sorted(maps.Keys(r.Env)) {
		if err := grants.CheckVariable(name); err != nil {
			return err
		}
		texts = append(texts, name+"="+r.Env[name])
	}
	for name, value := range r.Secrets {
		texts = append(texts, name+"="+value)
	}
	total := 0
	for _, text := range texts {
		total += len(text)
		switch {
		case len(text) > maxArgument:
			return tooLarge("an argument or variable must be under 128 KiB; pass larger input by stdin or a file")
		case total > maxArguments:
			return tooLarge("arguments and variables together are limited to 1 MiB; pass larger input by stdin or a file")
		case strings.Contains(text, "\x00"):
			return errNUL
		}
	}
	return nil
}

// CheckStdin refuses a request's stdin for its size. A transport that spools it must ask first.
func CheckStdin(size int64) error {
	if size > 8<<20 {
		return tooLarge("stdin is limited to 8 MiB; put larger input in a workspace file, or stream it")
	}
	return nil
}

// ParseLimits reads the limits of a request, or of the operator's flags.
func ParseLimits(asked client.Limits) (limits policy.Limits, err error) {
	for _, l := range []struct {
		key  string
		text client.Quantity
	}{
		{"timeout", asked.Timeout}, {"memory", asked.Memory}, {"cpus", asked.CPUs},
		{"pids", asked.PIDs}, {"output", asked.Output}, {"disk", asked.Disk},
	} {
		if l.text != "" {
			if err := limits.Set(l.key, string(l.text)); err != nil {
				return limits, err
			}
		}
	}
	return limits, nil
}
