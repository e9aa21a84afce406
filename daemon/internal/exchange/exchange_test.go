package exchange

import (
	"context"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"skilld/internal/refusal"
)

func open(t *testing.T, profile string) *Exchange {
	x, err := Open(profile, t.TempDir(), httptest.NewRequestWithContext(t.Context(), "POST", "/", nil))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(x.Close)
	return x
}

func TestAProfileLeavesMemoryForAnother(t *testing.T) {
	read := func(x *Exchange) error {
		_, err := x.Read(t.Context(), strings.NewReader(`"`+strings.Repeat("x", 1<<20)+`"`), Format{Copies: 10})
		return err
	}
	first := open(t, "a")
	for _, x := range []*Exchange{first, open(t, "a"), open(t, "a")} {
		if err := read(x); err != nil {
			t.Fatal(err)
		}
	}
	if class, _ := refusal.Of(read(open(t, "a"))); class != refusal.Busy {
		t.Error("one profile got more than half")
	}
	second := open(t, "b")
	if err := read(second); err != nil {
		t.Errorf("another profile: %v", err)
	}
	first.Close()
	second.Close()
	if err := read(open(t, "a")); err != nil {
		t.Errorf("after a request has ended: %v", err)
	}
}

func TestSearchesHoldUpOnlyTheirProfilesSearches(t *testing.T) {
	var last *Exchange
	take := func(profile string, work Work, wait time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), wait)
		defer cancel()
		last = open(t, profile)
		return last.TakeTurn(ctx, work)
	}
	for range turnsEach {
		if err := take("a", Search, time.Minute); err != nil {
			t.Fatal(err)
		}
	}
	searching := last
	if take("a", Search, time.Millisecond) == nil || take("a", Lookup, time.Minute) != nil || take("b", Search, time.Minute) != nil {
		t.Error("the wrong request waited")
	}
	if searching.EndTurn(); take("a", Search, time.Minute) != nil {
		t.Error("an ended turn did not pass on")
	}
}
