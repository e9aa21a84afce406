package skills

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"

	"skilld/internal/refusal"
	"skilld/internal/testfault"
)

func TestLookupWithFewDescriptors(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // the collector would free descriptors
	s := newSite(t, files{"s/public/a/SKILL.md": md("a")})
	s.install("1")
	c := openCatalog(t, Options{Watch: true}, s.dir+"/s")
	var snapshot *Snapshot
	var skill *Skill
	var err error
	release := func() {}
	testfault.UntilEnough(t, func() error {
		release()
		snapshot, release = c.Acquire()
		skill, err = snapshot.Filter(func(*Skill) bool { return true }).Lookup("a")
		return err
	}, func() {
		if err != nil {
			wantRefusal(t, err, "skills_unavailable", "too many open files")
		}
		store := filepath.Join(s.dir, "s/custom/.skilld")
		equal(t, slices.Contains(snapshot.Private, store) || slices.Contains(snapshot.Private, store+"/private"), true)
	})
	defer release()
	equal(t, skill.ID(), "custom/a")
	_, err = s.manager().Remove(t.Context(), "a")
	must(t, err)
	_, err = os.Stat(filepath.Join(skill.Dir, "version"))
	must(t, err)
}

func TestGapSparesLaterSources(t *testing.T) {
	s := newSite(t, files{"s/custom/a/SKILL.md": md("a")})
	c := openCatalog(t, Options{}, s.dir+"/s")
	snapshot := *c.Snapshot()
	snapshot.gap.note(c.sources, "custom", syscall.EACCES)
	snapshot.gap.note(c.sources, "public", syscall.EIO)
	for ref, fails := range map[string]bool{"a": false, "base": true, "other": true} {
		_, err := snapshot.Lookup(ref)
		equal(t, []any{ref, err != nil, refusal.Code(err) == "skills_unavailable"}, []any{ref, fails, fails})
	}
}

func TestChangesWithFewDescriptorsLoseNothing(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	s := newSite(t, files{})
	s.install("1")
	_, release := openCatalog(t, Options{}, s.dir+"/s").Acquire()
	defer release()
	s.install("2")
	s.install("3")
	m, again := s.manager(), s.bundle("a", "a", "3")
	// Version 1 is pinned, 2 is the one to roll back to, and 3 is in force.
	intact := func() {
		for _, version := range []string{"1", "2", "3"} {
			names, _ := filepath.Glob(s.dir + "/s/custom/.skilld/versions/*/a/version")
			if !slices.ContainsFunc(names, func(name string) bool {
				id := filepath.Base(filepath.Dir(filepath.Dir(name)))
				data, err := os.ReadFile(name)
				return err == nil && string(data) == version && s.count(".skilld/private/"+id+".json") == 1
			}) {
				t.Fatalf("version %s, or its record, is lost", version)
			}
		}
	}
	testfault.UntilEnough(t, m.Sweep, intact)
	testfault.UntilEnough(t, func() error { _, err := m.Install(t.Context(), again, true); return err }, intact)
	s.rollback()
	equal(t, s.read("s/custom/a/version"), "2")
}
