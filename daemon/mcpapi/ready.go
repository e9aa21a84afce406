package mcpapi

import (
	"context"
	"fmt"
	"strings"
	"time"

	"skilld/client"
)

// readinessWait is how long a list waits for sandboxes. What they have answered by then is kept for the next.
const readinessWait = 2 * time.Second

// readinessLister is an [API] that can tell which skills are ready.
type readinessLister interface {
	SkillsWithReadiness(context.Context) (*client.SkillList, error)
}

// listWithReadiness gives the plain list if readiness takes too long, as behind a full queue.
func listWithReadiness(ctx context.Context, api API) (*client.SkillList, error) {
	if lister, ok := api.(readinessLister); ok {
		short, cancel := context.WithTimeout(ctx, readinessWait)
		defer cancel()
		if list, err := lister.SkillsWithReadiness(short); err == nil {
			return list, nil
		}
	}
	return api.Skills(ctx)
}

// notReady says in a few words what a skill lacks, or nothing.
func notReady(r *client.Readiness) string {
	if r == nil || r.Ready {
		return ""
	}
	starting := 0
	for _, script := range r.Scripts {
		if script.Starts {
			starting++
		}
	}
	var names []string
	for _, need := range r.Missing {
		if need.Kind == "packages" {
			need.Name = "prepared packages (" + need.Name + ")"
		}
		names = append(names, need.Name)
	}
	return clip(fmt.Sprintf("%d of %d scripts start; it lacks %s", starting, len(r.Scripts), strings.Join(names, ", ")), 200)
}
