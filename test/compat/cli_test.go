package compat

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestCommandsAndFlags(t *testing.T) {
	t.Parallel()
	compare(t, func(t *testing.T, v version) contract {
		return readHelp(func(command string) string {
			return string(must(exec.Command(v.binary, append(strings.Fields(command)[1:], "--help")...).Output())(t))
		})
	}, "skilld skills install --ref takes a value", "skilld audit -f is --follow", "skilld images prune --json stands alone")
}

var (
	commandList = regexp.MustCompile(`(?m)^[\w ]*Commands:\n((?:  .*\n)+)`)
	flagLine    = regexp.MustCompile(`(?m)^  (?:(-\w),|   ) (--[\w-]+)( [^ ])?`)
)

// readHelp follows the help of each command to that of its subcommands.
func readHelp(help func(command string) string) contract {
	c := newContract()
	for commands := []string{"skilld"}; len(commands) > 0; commands = commands[1:] {
		command, text := commands[0], help(commands[0])
		c.offer("%s", command)
		for _, flag := range flagLine.FindAllStringSubmatch(text, -1) {
			short, long, value := flag[1], flag[2], flag[3]
			if short != "" {
				c.offer("%s %s is %s", command, short, long)
			}
			if value != "" {
				c.offer("%s %s takes a value", command, long)
			} else {
				c.offer("%s %s stands alone", command, long)
			}
		}
		for _, list := range commandList.FindAllStringSubmatch(text, -1) {
			for line := range strings.Lines(list[1]) {
				commands = append(commands, command+" "+strings.Fields(line)[0])
			}
		}
	}
	return c
}

func TestCommandsAndFlagsCheckCanFail(t *testing.T) {
	const text = "Available Commands:\n  audit  Print\n\n---\nFlags:\n  -n, --last N   only\n      --denied[=true|false]   only\n"
	read := func(text string) contract {
		root, audit, _ := strings.Cut(text, "---")
		return readHelp(func(command string) string { return map[string]string{"skilld": root, "skilld audit": audit}[command] })
	}
	tryEdits(t, text, against(text, read),
		edit{from: "      --denied", to: "  -d, --denied"},
		edit{from: "audit", to: "log", breaks: "skilld audit"},
		edit{from: "--last", to: "--tail", breaks: "--last takes a value"},
		edit{from: "-n,", to: "   ", breaks: "-n is --last"},
		edit{from: "[=true|false]", to: " WHAT", breaks: "--denied stands alone"},
	)
}
