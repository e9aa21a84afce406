package httpapi_test

import (
	"strings"
	"testing"

	"skilld/client"
)

func TestRunsWithOtherLimitsShareThePoolAndSeeTheirOwn(t *testing.T) {
	r := newRig(t, withCommands)
	for _, mib := range []string{"64", "96", "64"} {
		result, err := r.Execute(t.Context(), client.Request{
			Command: "awk '/MemTotal/ {print $2/1024}' /proc/meminfo", Limits: client.Limits{Memory: client.Quantity(mib + "MiB")},
		})
		if r.check(err); result.Stdout != mib+"\n" {
			t.Errorf("with %s MiB: got %q; %s", mib, result.Stdout, result.Stderr)
		}
		r.Eventually("a warm sandbox", func() bool { return !strings.Contains(r.ask("GET", "/metrics", "").body, "pool_ready 0") })
	}
	if metrics := r.ask("GET", "/metrics", "").body; !strings.Contains(metrics, `pool_claims_total{result="hit"} 2`) {
		t.Errorf("the later runs did not claim a warm sandbox:\n%s", metrics)
	}
}
