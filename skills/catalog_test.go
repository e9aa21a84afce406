package skills

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"
)

func inBothModes(t *testing.T, test func(*testing.T, Options)) {
	t.Run("walk", func(t *testing.T) { test(t, Options{}) })
	t.Run("watch", func(t *testing.T) { test(t, Options{Watch: true}) })
}

func TestChangesShowAtOnce(t *testing.T) {
	inBothModes(t, func(t *testing.T, options Options) {
		dir := files{"v1/public/a/SKILL.md": md("a"), "v2/public/z/SKILL.md": md("z"), "s": "-> v1"}.write(t)
		t.Chdir(dir)
		c := openCatalog(t, options, "s")
		last := c.Snapshot()
		expect := func(want string) {
			t.Helper()
			s := c.Snapshot()
			equal(t, summary(s), want)
			equal(t, s != last, true)
			files{"unrelated": want, "s/public/notes.txt": want}.writeTo(t, dir)
			equal(t, c.Snapshot() == s, true)
			last = s
		}
		write := func(name, content string) { files{name: content}.writeTo(t, dir) }

		write("s/public/a/SKILL.md", md("b"))
		expect("b@public/a")
		write("s/public/a/SKILL.md", md("b")+"More body.")
		expect("b@public/a")
		must(t, os.Link("s/public/a/SKILL.md", "hard"))
		write("hard", md("a"))
		expect("a@public/a")
		write("s/public/a/x/y/SKILL.md", md("y"))
		expect("a@public/a y@public/a/x/y")
		write(stateFileName, off("y"))
		expect("a@public/a y@public/a/x/y!")
		must(t, os.RemoveAll("s/public/a"))
		expect("")
		write("s/custom/l", "-> ../../far/away/l")
		expect("")
		write("far/away/l/SKILL.md", md("l"))
		expect("l@custom/l")
		must(t, os.Rename("far", "farther"))
		expect("")
		write("next", "-> v2")
		must(t, os.Rename("next", "s"))
		expect("z@public/z")
		must(t, c.Close())
		write("s/public/z/SKILL.md", md("w"))
		expect("w@public/z")
	})
}

// Whatever happens to the tree, a watching catalog agrees with a new one.
func TestWatchingAgreesWithWalking(t *testing.T) {
	dir := files{"s/keep": ""}.write(t)
	t.Chdir(dir)
	watching := openCatalog(t, Options{Watch: true}, "s")
	random := rand.New(rand.NewPCG(3, 4))
	pick := func() string {
		name := []string{"s", "out"}[random.IntN(2)]
		for range random.IntN(4) {
			name += []string{"/a", "/b"}[random.IntN(2)]
		}
		return name
	}
	states := map[string]bool{}
	for step := range 1500 {
		// Many of these fail, which is one more thing that can happen.
		switch name := pick(); random.IntN(8) {
		case 0:
			_ = os.RemoveAll(name)
		case 1:
			_ = os.Rename(name, pick())
		case 2:
			_ = os.Symlink(dir+"/"+pick(), name)
		case 3:
			_ = os.Remove(name + "/SKILL.md")
		case 4:
			_ = os.Link(pick()+"/SKILL.md", name+"/SKILL.md")
		default:
			_ = os.MkdirAll(name, 0o755)
			_ = os.WriteFile(name+"/SKILL.md", []byte(md(fmt.Sprint("n", step%10))), 0o644)
		}
		fresh, err := NewCatalog(Options{Sources: watching.sources})
		must(t, err)
		got, want := watching.Snapshot(), fresh.Snapshot()
		equal(t, summary(got), summary(want))
		equal(t, got.Problems, want.Problems)
		if t.Failed() {
			t.Fatal("at step", step)
		}
		states[summary(got)] = true
	}
	if len(states) < 100 {
		t.Errorf("only %d states were reached", len(states))
	}
}

func TestConcurrentCallersSeeTheirOwnChanges(t *testing.T) {
	inBothModes(t, func(t *testing.T, options Options) {
		dir := t.TempDir()
		c := openCatalog(t, options, dir)
		var callers sync.WaitGroup
		for caller := range 4 {
			callers.Go(func() {
				for i := range 25 {
					name := fmt.Sprint("n", caller, "-", i)
					files{fmt.Sprint(caller, "/SKILL.md"): md(name)}.writeTo(t, dir)
					if _, err := c.Snapshot().Lookup(name); err != nil {
						t.Error(err)
					}
				}
			})
		}
		callers.Wait()
	})
}

func TestCacheTrustsOnlySettledFiles(t *testing.T) {
	name := files{"f": "one"}.write(t) + "/f"
	c := newCache(func(data []byte) *string { return new(string(data)) })
	reads := 0
	load := func() string {
		c.turn()
		value, err := c.load(name, func() ([]byte, error) { reads++; return os.ReadFile(name) })
		must(t, err)
		return *value
	}
	load()
	load()
	equal(t, reads, 2)
	c.now = func() time.Time { return time.Now().Add(time.Minute) }
	load()
	load()
	equal(t, reads, 3)

	// The same size and mtime, as cp -p leaves them: only ctime tells.
	before, err := os.Stat(name)
	must(t, err)
	time.Sleep(20 * time.Millisecond)
	must(t, os.WriteFile(name, []byte("two"), 0o644))
	must(t, os.Chtimes(name, before.ModTime(), before.ModTime()))
	equal(t, load(), "two")
}

// BenchmarkUnchanged asks for a snapshot of 2,000 skills that did not change.
func BenchmarkUnchanged(b *testing.B) {
	tree := files{}
	for i := range 2000 {
		name := fmt.Sprint("skill-", i)
		tree["real/"+name+"/SKILL.md"] = md(name)
		tree["real/"+name+"/scripts/x.py"] = ""
		tree["links/"+name] = "-> ../real/" + name
	}
	dir := tree.write(b)
	for _, run := range []struct {
		name, source string
		watch        bool
	}{{"walk", "real", false}, {"watch", "real", true}, {"watch-symlinks", "links", true}} {
		b.Run(run.name, func(b *testing.B) {
			c := openCatalog(b, Options{Watch: run.watch}, dir+"/"+run.source)
			c.documents.now = func() time.Time { return time.Now().Add(time.Minute) }
			first := c.Snapshot()
			for b.Loop() {
				if c.Snapshot() != first {
					b.Fatal("the snapshot changed")
				}
			}
		})
	}
}
