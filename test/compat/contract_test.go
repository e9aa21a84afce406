package compat

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// contract describes one interface of a version, as short statements.
type contract struct {
	// offers are what callers may rely on.
	offers map[string]bool
	// demands are what callers must send, each with the offer that it belongs to.
	demands map[string]string
}

func newContract() contract {
	return contract{offers: map[string]bool{}, demands: map[string]string{}}
}

func (c contract) offer(format string, args ...any) { c.offers[fmt.Sprintf(format, args...)] = true }

// breaks lists the offers that are gone, and the new demands on old callers.
func breaks(before, after contract) []string {
	var found []string
	for offer := range before.offers {
		if !after.offers[offer] {
			found = append(found, "no longer true: "+offer)
		}
	}
	for demand, parent := range after.demands {
		if before.offers[parent] && before.demands[demand] == "" {
			found = append(found, "newly demanded: "+demand)
		}
	}
	slices.Sort(found)
	return found
}

// compare fails if today breaks the release's contract. The samples must be in
// that contract, so that a description which finds nothing cannot pass.
func compare(t *testing.T, describe func(*testing.T, version) contract, samples ...string) {
	t.Helper()
	release, today := versions(t)
	before := describe(t, release)
	t.Logf("the release makes %d offers", len(before.offers))
	for _, sample := range samples {
		if !before.offers[sample] {
			t.Fatalf("%q is not among the release's offers:\n%s", sample, strings.Join(slices.Sorted(maps.Keys(before.offers)), "\n"))
		}
	}
	for _, broken := range breaks(before, describe(t, today)) {
		t.Error(broken)
	}
}

// edit is a change to a text, and a part of what it must break; "" for nothing.
type edit struct{ from, to, breaks string }

// tryEdits proves that a check fails when it should, and only then.
func tryEdits(t *testing.T, text string, check func(edited string) []string, edits ...edit) {
	t.Helper()
	for _, e := range edits {
		if !strings.Contains(text, e.from) {
			t.Fatalf("there is no %q to edit", e.from)
		}
		got := strings.Join(check(strings.ReplaceAll(text, e.from, e.to)), "\n")
		if (got == "") != (e.breaks == "") || !strings.Contains(got, e.breaks) {
			t.Errorf("%q in place of %q must break %q, and breaks %q", e.to, e.from, e.breaks, got)
		}
	}
}

// against returns the check of a contract that is read from a text.
func against(text string, read func(string) contract) func(string) []string {
	before := read(text)
	return func(edited string) []string { return breaks(before, read(edited)) }
}
