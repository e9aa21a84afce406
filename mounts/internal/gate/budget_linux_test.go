package gate

import (
	"slices"
	"testing"

	"skilld/internal/budget"
	"skilld/mounts/internal/guard"
	"skilld/policy"
)

func TestNodesAreBounded(t *testing.T) {
	g := newGate(t)
	g.fill(t, "old", "x")
	g.Budget.nodes = budget.NewPool(budget.Size{Most: 20, Shared: 100}).Account("")
	// The root is the twentieth. A removed file's node is given back a moment later.
	g.script(`
		for i in {1..19}; do put $i x; done
		fails 'Cannot allocate memory' touch new
		fails 'Cannot allocate memory' mkdir dir
		fails 'Cannot allocate memory' cat old
		is x cat 19
		rm 1; until cat old 2>/dev/null; do sleep .01; done`).run(t)
	g.expect(t, "new", "", "dir", "", "19", "x\n")
	if denials, _ := g.Guard.Denials.Denials(); !slices.Contains(denials, guard.Denial{Operation: policy.Write, Path: "/w", Rule: causeNodes}) {
		t.Errorf("got %v", denials)
	}
}
