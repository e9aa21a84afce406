package mounts

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"skilld/policy"
)

func ruledLayout(t *testing.T) (tree, Layout) {
	h := newTree(t, "a/", "b/", "r/in/", "r/conf", "r/token", "in/", "file", "state/w/work/link -> /r/x.key")
	return h, Layout{
		Skills:    []Skill{{"@/a", "/mnt/skills/p/a", true}, {"@/b", "/mnt/skills/p/b", true}},
		Mounts:    []Mount{{"@/r", "/r", true}, {"@/in", "/r/in", true}, {"@/file", "/file", false}},
		Protected: []Protected{{Host: "@/r/conf"}, {Host: "@/r/token", As: Secret}},
	}
}

func TestCompile(t *testing.T) {
	h, l := ruledLayout(t)
	plain := describe(t, h, h.plan(t, l))
	const up, out = UploadsDir, OutputsDir
	for _, c := range []struct{ rules, want string }{
		{"allow read,write /**", ""},
		{"allow write /r/**; deny write /r/x", ""},
		{"deny write /mnt/skills/**/*.py /file", ""},
		{"deny read /mnt/skills/p/absent/** /tmp/** /file/x", ""},
		{"deny write " + up + "/**", "ro " + up},
		{"allow write /r/in/**; deny write /r/**", "ro /r"},
		{"deny write /r/in/**", "ro /r/in"},
		{"allow write " + out + "/**; deny write /**", "ro " + up + ",ro W,ro /r,ro /r/in"},
		{"deny write " + up + "/**/*", "gate " + up},
		{"deny write /r", "gate /r"},
		{"deny write /r/sub/**", "gate /r"},
		{"deny read /r/in/**", "gate /r/in"},
		{"deny read /file", "gate /file"},
		{"deny read /mnt/skills/p/a/x", "gate /mnt/skills"},
		{"deny read /mnt/skills/p", "gate /mnt/skills"},
		{"deny write /**/*.key", "gate " + out + ",gate " + up + ",gate W,gate /r,gate /r/in"},
	} {
		l.Rules, l.NoGate = rules(t, strings.Split(c.rules, ";")...), nil
		changed := slices.DeleteFunc(describe(t, h, h.plan(t, l)), func(line string) bool { return slices.Contains(plain, line) })
		if got := strings.Join(changed, ","); got != c.want {
			t.Errorf("%s: got %q, want %q", c.rules, got, c.want)
		}
		l.NoGate = errors.New("there is no /dev/fuse")
		_, err := New(h.layout(l))
		if !strings.Contains(c.want, "gate") {
			check(t, err)
		} else if codeOf(err) != "gate_unavailable" || !strings.Contains(err.Error(), "(rules.yaml:1)") || !errors.Is(err, l.NoGate) {
			t.Errorf("%s without FUSE: got %v", c.rules, err)
		}
	}
	l.Rules, l.ForceGate = nil, true
	if _, err := New(h.layout(l)); codeOf(err) != "gate_unavailable" {
		t.Errorf("the gate forced without FUSE: got %v", err)
	}
}

func TestExplain(t *testing.T) {
	h, l := ruledLayout(t)
	l.Rules = rules(t, "allow write /r/ok.key /file", "deny read,write /r/*.key /tmp/**", "deny write "+UploadsDir+"/**")
	p := h.plan(t, l)
	for _, c := range []struct {
		op            policy.Operation
		path          string
		allowed, gate bool
		cause, how    string
	}{
		{policy.Write, "/r/ok.key", true, true, "rules.yaml:1", "no plain mount is exact"},
		{policy.Read, "link", false, true, "rules.yaml:2", "gate"},
		{policy.Write, UploadsDir + "/x", false, false, "rules.yaml:3", "read-only mount"},
		{policy.Read, UploadsDir + "/x", true, false, "no rule", "plain"},
		{policy.Write, "/file", false, false, "read-only", "plain"},
		{policy.Write, "/r/conf", false, true, "protected", "gate"},
		{policy.Read, "/r/token", false, true, "hidden", "gate"},
		{policy.Read, "/mnt/skills/p/other/x", false, false, "hidden", "plain"},
		{policy.Read, "/mnt/skills/p", true, false, "no rule", "plain"},
		{policy.Write, "/mnt/skills/p/a/x", false, false, "read-only", "plain"},
		{policy.Write, "/tmp/x", true, false, "do not govern", "plain"},
		{policy.Write, "/usr/bin/x", false, false, "do not govern", "image"},
	} {
		x, err := p.Explain(c.op, c.path)
		if err != nil || x.Allowed != c.allowed || x.Gate != c.gate || !strings.Contains(x.Cause, c.cause) || !strings.Contains(x.How, c.how) {
			t.Errorf("%+v: got %+v, %v", c, x, err)
		}
	}
	if outside := l.Rules.Outside(h.layout(l).Governed()); len(outside) != 1 || outside[0].Pattern != "/tmp/**" {
		t.Errorf("ungoverned patterns: got %v", outside)
	}
}

func TestReadOnlyCauses(t *testing.T) {
	h := newTree(t, "repo/skills/a/", "data/")
	for want, l := range map[string]Layout{
		"": {Dir: "@/repo", Mounts: []Mount{{"@/data", "/data", false}}, Protected: []Protected{{Host: "@/repo/skills"}}},
		`W is read-only by the rule deny "W/**" (rules.yaml:1)`:       {Rules: rules(t, "deny write W/**")},
		"W is read-only because it lies in a skill source or a skill": {Dir: "@/repo", Protected: []Protected{{Host: "@/repo"}}},
	} {
		if got := short(strings.Join(h.plan(t, l).ReadOnlyCauses(), "; ")); got != want {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}
