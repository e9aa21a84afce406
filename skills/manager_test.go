package skills

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"
)

// site is a folder with the sources public and custom.
type site struct {
	*testing.T
	dir string
}

func newSite(t *testing.T, f files) site {
	f["s/public/base/SKILL.md"] = md("base")
	return site{t, f.write(t)}
}

func (s site) manager() *Manager {
	sources, err := ParseSources([]string{s.dir + "/s"})
	must(s, err)
	m, err := NewManager(Options{Sources: sources})
	must(s, err)
	return m
}

func (s site) bundle(folder, name, version string) *Bundle {
	dir := files{folder + "/SKILL.md": md(name), folder + "/version": version}.write(s)
	b, err := Fetch(s.Context(), dir+"/"+folder, FetchOptions{})
	must(s, err)
	return b
}

func (s site) install(version string) Installed {
	s.Helper()
	installed, err := s.manager().Install(s.Context(), s.bundle("a", "a", version), true)
	must(s, err)
	return installed
}

func (s site) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(data)
}

func (s site) count(pattern string) int {
	names, _ := filepath.Glob(filepath.Join(s.dir, "s/custom", pattern))
	return len(names)
}

func (s site) rollback() {
	s.Helper()
	_, err := s.manager().Rollback(s.Context(), "a")
	must(s, err)
}

func TestInstallReplaceRollBackRemove(t *testing.T) {
	s := newSite(t, files{})
	first := s.install("1")
	equal(t, []any{first.ID, first.Enabled, first.CanRollBack, filepath.Base(first.Origin)}, []any{"custom/a", true, false, "a"})
	_, err := s.manager().Rollback(t.Context(), "a")
	wantRefusal(t, err, "no_earlier_version", "")
	_, err = s.manager().Install(t.Context(), s.bundle("other", "A", "2"), false)
	wantRefusal(t, err, "skill_exists", "--force")
	equal(t, s.manager().List(), []Installed{first})

	s.install("2")
	s.install("3")
	s.install("3") // costs no rollback
	equal(t, []any{s.read("s/custom/a/version"), s.count(".skilld/versions/*"), s.count(".skilld/private/*")}, []any{"3", 2, 2})
	for _, want := range []string{"2", "3"} {
		s.rollback()
		hash, err := Hash(s.dir + "/s/custom/a")
		must(t, err)
		equal(t, []string{s.read("s/custom/a/version"), hash}, []string{want, s.manager().List()[0].SHA256})
	}
	snapshot := s.manager().catalog.Snapshot()
	equal(t, summary(snapshot), "a@custom/a base@public/base")
	equal(t, len(snapshot.Private), 2)
	wantProblems(t, snapshot)

	_, err = s.manager().Remove(t.Context(), "base")
	wantRefusal(t, err, "skill_not_managed", "disable")
	_, err = s.manager().Remove(t.Context(), "../public/base")
	wantRefusal(t, err, "skill_not_found", "")
	_, err = s.manager().Remove(t.Context(), "a")
	must(t, err)
	equal(t, s.count("*"), 0)
}

func TestWhatWasPutThereByHand(t *testing.T) {
	for _, f := range []files{
		{"s/custom/mine/SKILL.md": md("a"), "s/custom/mine/version": "hand"},
		{"s/custom/mine": "-> ../../dev", "dev/SKILL.md": md("a"), "dev/version": "hand"},
	} {
		s := newSite(t, f)
		equal(t, s.install("1").ID, "custom/mine")
		equal(t, s.read("s/custom/mine/version"), "1")
		s.rollback()
		equal(t, []any{s.read("s/custom/mine/version"), s.count("*")}, []any{"hand", 1})
		_, err := s.manager().Remove(t.Context(), "a")
		must(t, err)
		equal(t, []any{s.count("*"), s.read("dev/version")}, []any{0, f["dev/version"]})
	}

	s := newSite(t, files{"s/custom/a/inner/SKILL.md": md("inner"), "s/custom/broken/SKILL.md": "no frontmatter"})
	_, err := s.manager().Install(t.Context(), s.bundle("a", "a", "1"), true)
	wantRefusal(t, err, "skill_exists", "is not a skill")
	_, err = s.manager().Remove(t.Context(), "broken")
	must(t, err)
	equal(t, s.count("*"), 1)
}

func TestRefusedInstallLeavesNothing(t *testing.T) {
	s := newSite(t, files{})
	m := s.manager()
	m.Approve = func(_, dir string) error {
		_, err := os.Stat(dir + "/version")
		return errors.Join(err, errors.New("no"))
	}
	_, err := m.Install(t.Context(), s.bundle("a", "a", "1"), false)
	equal(t, []any{fmt.Sprint(err), s.count("*")}, []any{"no", 0})

	for content, want := range map[string]string{
		md("../x"): "cannot be a skill's folder", md(".skilld"): "cannot be", md("skill.json"): "cannot be", "---\nname: a\n---\n": "SKILL.md:1: the frontmatter has no description",
	} {
		_, err := Fetch(t.Context(), files{"SKILL.md": content}.write(t), FetchOptions{})
		wantRefusal(t, err, "invalid_skill", want)
	}
}

func TestTranslationsAreInstalledSideBySide(t *testing.T) {
	s := newSite(t, files{})
	for _, folder := range []string{"pdf-zh", "pdf-en"} {
		_, err := s.manager().Install(t.Context(), s.bundle(folder, "pdf", ""), false)
		must(t, err)
	}
	for language, want := range map[string]string{"": "pdf@custom/pdf-en pdf@custom/pdf-zh~", "zh": "pdf@custom/pdf-zh pdf@custom/pdf-en~"} {
		snapshot := openCatalog(t, Options{Language: language}, s.dir+"/s").Snapshot()
		equal(t, summary(snapshot), "base@public/base "+want)
		wantProblems(t, snapshot)
	}
}

func TestASkillInMemoryKeepsItsFiles(t *testing.T) {
	s := newSite(t, files{})
	s.install("1")
	c := openCatalog(t, Options{}, s.dir+"/s")
	skill, err := c.Snapshot().Find("a")
	must(t, err)
	s.install("2")
	s.install("3")
	_, err = s.manager().Remove(t.Context(), "a")
	must(t, err)
	equal(t, summary(c.Snapshot()), "base@public/base")
	runtime.GC()
	must(t, s.manager().Sweep())
	equal(t, s.count(".skilld/versions/*"), 1)
	equal(t, s.read(strings.TrimPrefix(skill.Dir, s.dir)+"/version"), "1")

	for deadline := time.Now().Add(10 * time.Second); s.count("*") > 0 && time.Now().Before(deadline); {
		runtime.GC()
		must(t, s.manager().Sweep())
	}
	equal(t, s.count("*"), 0)
}

func TestReadersAndWritersAtOnce(t *testing.T) {
	s := newSite(t, files{"s/custom/a/SKILL.md": md("a"), "s/custom/a/version": "hand"})
	c := openCatalog(t, Options{Watch: true}, s.dir+"/s")
	var writers sync.WaitGroup
	for writer := range 3 {
		writers.Go(func() {
			for i := range 5 {
				s.install(fmt.Sprint(writer, i))
			}
		})
	}
	done := make(chan struct{})
	go func() { writers.Wait(); close(done) }()
	for {
		skill, err := c.Snapshot().Lookup("a")
		if err != nil {
			t.Error(err)
		} else if time.Sleep(time.Millisecond); skill.Dir != skill.at && s.read(strings.TrimPrefix(skill.Dir, s.dir)+"/version") == "" {
			t.Errorf("%s is gone", skill.Dir)
		}
		select {
		case <-done:
			return
		default:
		}
	}
}

func TestALinkMadeAbsoluteKeepsItsVersion(t *testing.T) {
	s := newSite(t, files{})
	s.install("1")
	target, err := filepath.EvalSymlinks(s.dir + "/s/custom/a")
	must(t, errors.Join(err, os.Remove(s.dir+"/s/custom/a"), os.Symlink(target, s.dir+"/s/custom/a")))
	must(t, s.manager().Sweep())
	equal(t, s.read("s/custom/a/version"), "1")
}

func TestStoreFormats(t *testing.T) {
	store := func(record string) site {
		return newSite(t, files{
			"s/custom/a": "-> .skilld/versions/NEW/a",
			"s/custom/.skilld/versions/NEW/a/SKILL.md": md("a"), "s/custom/.skilld/private/NEW.json": record,
			"s/custom/.skilld/versions/OLD/a/SKILL.md": md("a"), "s/custom/.skilld/private/OLD.json": `{"format":1,"origin":"old","sha256":"0"}`,
			"s/custom/.skilld/private/stage/new/a/half": "",
		})
	}
	s := store(`{"format":1,"origin":"new","sha256":"1","time":"2026-01-02T03:04:05Z","previous":"OLD"}`)
	equal(t, s.manager().List(), []Installed{{"a", "custom/a", true, "new", "1", time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), true}})
	s.rollback()
	equal(t, []any{s.manager().List()[0].Origin, s.count(".skilld/private/stage")}, []any{"old", 0})

	s = store(`{"format":2}`)
	_, err := s.manager().Install(t.Context(), s.bundle("a", "a", "1"), true)
	wantRefusal(t, err, "store_too_new", "upgrade")
	equal(t, s.count(".skilld/versions/*"), 2)
}

func TestAcquiredFoldersStayUntilReleased(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // nothing here may need the collector
	for _, closeFirst := range []bool{false, true} {
		s := newSite(t, files{})
		wantVersions := func(want int) {
			t.Helper()
			must(t, s.manager().Sweep())
			equal(t, s.count(".skilld/versions/*"), want)
		}
		s.install("1")
		c := openCatalog(t, Options{Watch: true}, s.dir+"/s")
		before, release := c.Acquire()
		release()
		if closeFirst {
			must(t, c.Close())
		}
		first, releaseFirst := c.Acquire()
		second, releaseSecond := c.Acquire()
		equal(t, first == before && second == before, true)
		s.install("2")
		_, release = c.Acquire()
		release()
		_, err := s.manager().Remove(t.Context(), "a")
		must(t, err)

		must(t, errors.Join(c.Close(), c.Close()))
		wantVersions(1)
		releaseFirst()
		releaseFirst()
		wantVersions(1)
		releaseSecond()
		wantVersions(0)
	}
}
