package main

import (
	"fmt"
	"strings"

	"skilld/client"
)

// readyWord is a skill's cell in a list.
func readyWord(r *client.Readiness) string {
	switch {
	case r == nil:
		return "-"
	case r.Ready:
		return "yes"
	}
	return "no" + starting(r, " (%d of %d start)")
}

// starting formats how many scripts start, and of how many, if there are any.
func starting(r *client.Readiness, format string) string {
	if len(r.Scripts) == 0 {
		return ""
	}
	count := 0
	for _, script := range r.Scripts {
		if script.Starts {
			count++
		}
	}
	return fmt.Sprintf(format, count, len(r.Scripts))
}

// addReadiness adds a skill's readiness to the rows of `skills show`.
func addReadiness(r *client.Readiness, add func(label string, items ...string)) {
	if r.Ready {
		add("Ready:", "yes, on the image "+r.Image)
	} else {
		add("Ready:", "no, on the image "+r.Image+starting(r, "; %d of %d scripts start"))
	}
	var missing, later, optional []string
	for _, need := range r.Missing {
		missing = append(missing, need.Message)
	}
	for _, need := range r.Later {
		if need.Optional {
			optional = append(optional, need.Name)
		} else {
			later = append(later, fmt.Sprintf("%s (%s)", need.Name, need.Evidence))
		}
	}
	add("Missing:", missing...)
	add("Configure:", strings.Split(r.Config, "\n")...)
	add("Missing later:", later...)
	add("Optional:", strings.Join(optional, ", "))
	add("Not checked:", r.Incomplete...)
}

// scriptLines lists a skill's scripts, each with what keeps it from starting.
func scriptLines(scripts []string, r *client.Readiness) (lines []string) {
	if r == nil || len(r.Scripts) == 0 {
		return scripts
	}
	for _, script := range r.Scripts {
		if !script.Starts {
			script.Path += " (lacks " + strings.Join(script.Lacks, ", ") + ")"
		}
		lines = append(lines, script.Path)
	}
	return lines
}
