package diskusage

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestAPausedMeterCountsNoGrowth(t *testing.T) {
	const mib = 1 << 20
	for _, watchAbove := range []int{1, 100} {
		root := tree(t, 3)
		m := start(t, testCache(t, watchAbove), 1<<40, root)
		sh(root, "truncate -s 1M kept grown deleted")
		must(m.Pause(t.Context()))
		sh(root, "truncate -s 1G 0 grown new; rm deleted; mv 1 moved")
		check(m.Resume(t.Context()))
		wantAdded(t, m, 2*mib)
		sh(root, "truncate -s +1M 0 new")
		wantAdded(t, m, 4*mib)
	}
}

func TestAPauseExcusesNothingThatWasHiddenBeforeIt(t *testing.T) {
	root := tree(t, 3)
	m := start(t, testCache(t, 1), 1<<40, root)
	sh(root, "ln 0 link; truncate -s 1G link; rm link")
	must(m.Pause(t.Context()))
	must(m.added(t.Context(), full))
	check(m.Resume(t.Context()))
	wantAdded(t, m, 1<<30-leastSize)
}

func TestALateListOfDeletedFiles(t *testing.T) {
	const limit = 1 << 40
	silent := func(context.Context, func(uint64) bool) (int64, bool, error) { return 0, false, ErrNoAnswer }
	holds := func(bytes int64) Unlinked {
		return func(context.Context, func(uint64) bool) (int64, bool, error) { return bytes, true, nil }
	}
	for name, c := range map[string]struct {
		meanwhile func(m *Meter, root string)
		next      Unlinked
		over      bool
		err       error
	}{
		"others filled the volume": {func(*Meter, string) {}, holds(0), false, nil},
		"the run did":              {func(*Meter, string) {}, holds(limit + 1), true, nil},
		"it goes on filling":       {func(m *Meter, _ string) { m.peakFree += 2 * limit }, silent, true, nil},
		"named files pass it":      {func(_ *Meter, root string) { resize(root+"/new", limit+1) }, silent, true, nil},
		"no answer comes":          {func(m *Meter, _ string) { m.asked = m.asked.Add(-maxSilence - time.Second) }, silent, false, ErrNoAnswer},
	} {
		root := tree(t, 1)
		m := start(t, testCache(t, 100), limit, root)
		m.peakFree += 2 * limit
		if must(m.Exceeded(t.Context(), silent)) {
			t.Errorf("%s: an earlier loss counts", name)
		}
		c.meanwhile(m, root)
		if over, err := m.Exceeded(t.Context(), c.next); over != c.over || !errors.Is(err, c.err) {
			t.Errorf("%s: got %v, %v", name, over, err)
		}
	}
}
