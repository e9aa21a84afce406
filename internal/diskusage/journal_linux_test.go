package diskusage

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAJournalHasWhatChanged(t *testing.T) {
	for script, want := range map[string]string{
		"cat out/1; : >>out/2; echo >elsewhere":        "",
		"echo >out/new; echo >>out/1; chmod 600 out/2": "1 2 new",
		"echo >out/gone; rm out/gone out/1":            "",
		"mv out/1 out/one; mv old out/old":             "old/file one",
		"mkdir out/a; touch out/a/z out/a.b out/a0":    "a/z a.b a0",
		"mkdir out/d; touch out/d/f; mv out/d away":    "",
		"echo >>twin":                                        "3",
		"echo >>twin; rm twin":                               "3",
		"ln out/4 link; echo >>link":                         "4",
		"mv out was; mv old out":                             "file",
		"rm -r out; ln -s old out":                           "",
		"touch out/5; mv out/sub out/moved; mkdir out/sub":   "5 moved/file",
		"echo >>out/sub/file; touch -d 2001-01-01 out/sub/*": "sub/file",
	} {
		for _, way := range []string{"watched", "events lost", "evicted"} {
			root, c := t.TempDir(), testCache(t, 1)
			sh(root, "mkdir -p old out/sub; touch old/file out/sub/file; cd out; touch $(seq 70); ln 3 ../twin")
			m := start(t, c, 1, root)
			time.Sleep(2 * clockStep)
			if c.follow(t.Context(), root+"/old", time.Now()) != nil {
				t.Error("a small folder is followed")
			}
			j := c.follow(t.Context(), root+"/out", time.Now().Add(-clockStep))
			sh(root, script)
			switch x := m.indexes[0]; way {
			case "events lost":
				x.watcher.read()
				x.stale, x.lost = true, true
			case "evicted":
				x.evicted.Store(true)
			}
			if got, complete := j.Changed(t.Context()); !slices.Equal(got, strings.Fields(want)) || !complete {
				t.Errorf("%s, %s: got %q, complete %v; want %q", script, way, got, complete, want)
			}
			j.Close()
		}
	}
}
