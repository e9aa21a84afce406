package mounts

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"skilld/policy"
	"skilld/sandbox"
)

func planAhead(t *testing.T, l Layout) (*Plan, []sandbox.Mount) {
	t.Helper()
	l.Workspace = Workspace{}
	plan, err := New(l)
	check(t, err)
	mounts, err := plan.Mounts()
	check(t, err)
	return plan, mounts
}

func TestAnAttachedWorkspaceGivesTheSamePlan(t *testing.T) {
	h := newTree(t, "skills/a/", "project/token", "outer/user-data/workspace/", "outer/user-data/uploads/", "outer/user-data/outputs/")
	rules, err := policy.Compile([]policy.Rule{
		{Operations: []policy.Operation{policy.Write}, Paths: []string{WorkspaceDir + "/*.key", UploadsDir + "/**"}, Mode: policy.Deny},
	})
	check(t, err)
	describe := func(mounts []sandbox.Mount) (lines []string) {
		for _, m := range mounts {
			lines = append(lines, fmt.Sprint(m.Target, m.Kind, m.Source, m.Writable, m.View != nil))
		}
		return slices.Sorted(slices.Values(lines))
	}
	for _, l := range []Layout{
		{},
		{Rules: rules, Skills: []Skill{{"@/skills/a", "/mnt/skills/public/a", true}}},
		{Mounts: []Mount{{"@", "/all", true}}, Protected: []Protected{{Host: "@/project/token", As: Secret}}},
		{Mounts: []Mount{{"@/outer/user-data", UserData, true}}},
	} {
		l = h.layout(l)
		whole, err := New(l)
		check(t, err)
		want, err := whole.Mounts()
		check(t, err)
		plan, early := planAhead(t, l)
		later := plan.Later()
		late, ok := plan.Attach(l.Workspace)
		if got := describe(append(early, late...)); !l.Attachable() || !ok || len(later) != 5 || !slices.Equal(got, describe(want)) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(describe(want), "\n"))
		}
	}
}

func TestAWorkspaceThatNeedsItsOwnPlanIsNotAttached(t *testing.T) {
	h := newTree(t, "state/w/work/token", "state/w/home/skill/", "state/w/tmp/link -> @/token", "token", "data/")
	for what, l := range map[string]Layout{
		"a secret":            {Protected: []Protected{{Host: "@/state/w/work/token", As: Secret}}},
		"an absent secret":    {Protected: []Protected{{Host: "@/state/w/work/absent", As: Secret}}},
		"the way to a secret": {Protected: []Protected{{Host: "@/state/w/tmp/link", As: Secret}}},
		"a hidden skill":      {Skills: []Skill{{"@/state/w/home/skill", "/mnt/skills/public/a", false}}},
	} {
		l = h.layout(l)
		plan, _ := planAhead(t, l)
		if _, ok := plan.Attach(l.Workspace); ok {
			t.Errorf("a workspace that holds %s was attached", what)
		}
	}
	for _, l := range []Layout{{Dir: "@/data"}, {Mounts: []Mount{{"@/data", "/tmp/data", false}}}} {
		if h.layout(l).Attachable() {
			t.Errorf("%+v counts as attachable", l)
		}
	}
}
