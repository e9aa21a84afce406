package diskusage

import (
	"testing"
	"time"
)

func TestASmallFolderIsWalkedOnlyIfItChanged(t *testing.T) {
	root, c := t.TempDir(), testCache(t, 100)
	sh(root, "mkdir -p a/b; touch a/b/file")
	for script, want := range map[string]int64{
		"chmod 755 . a; touch a/gone; rm a/gone": 0,
		"cat a/b/file":                           0,
		"truncate -s +8K a/b/file":               4096,
		"touch -r a/b ../time; truncate -s 1M a/b/new; touch -r ../time a/b": 1 << 20,
	} {
		time.Sleep(2 * clockStep)
		first := start(t, c, 1, root)
		x := first.indexes[0]
		walked := x.walked
		first.Close()
		m := start(t, c, 1, root)
		sh(root, script)
		if wantAdded(t, m, want); m.indexes[0] != x || x.walked.Equal(walked) != (want == 0) {
			t.Errorf("%s: the index was lost, or walked is %v", script, !x.walked.Equal(walked))
		}
		m.Close()
	}
}

func TestSmallIndexesAreBounded(t *testing.T) {
	c, roots := testCache(t, 100), make([]string, maxSmall+10)
	for i := range roots {
		roots[i] = t.TempDir()
	}
	time.Sleep(2 * clockStep)
	if must(c.size(t.Context(), roots)); len(c.indexes) != maxSmall {
		t.Errorf("%d indexes are kept", len(c.indexes))
	}
}
