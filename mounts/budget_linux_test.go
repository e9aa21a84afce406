package mounts

import (
	"bufio"
	"io"
	"strconv"
	"strings"
	"testing"

	"skilld/internal/budget"
)

// useDescriptors gives plans the pool of a process with this limit.
func useDescriptors(t *testing.T, limit int) budget.Size {
	usual, size := budget.Descriptors, budget.DescriptorSize(limit)
	budget.Descriptors = budget.NewPool(size)
	t.Cleanup(func() { budget.Descriptors = usual })
	return size
}

// hoard starts a run that opens files in three gated mounts until each refuses, and
// keeps them until the test ends. It returns how many the run got.
func hoard(t *testing.T, tenant string) int {
	p := newTree(t).plan(t, Layout{Tenant: tenant, Rules: rules(t, "deny read /**/.env")})
	mounts, err := p.Mounts()
	check(t, err)
	run := prepare(t, mounts)
	out, stdout := io.Pipe()
	t.Cleanup(func() { _, _ = io.Copy(io.Discard, out) })
	go func() {
		stdout.CloseWithError(run(t.Context(), nil, stdout, "bash", "-c", `n=0
			for dir in . ../uploads ../outputs; do
				while ((n < 1000)) && exec {fd}>>$dir/f; do ((n++)); done
			done 2>/dev/null
			echo $n; sleep 60`))
	}()
	line, err := bufio.NewReader(out).ReadString('\n')
	check(t, err)
	n, err := strconv.Atoi(strings.TrimSpace(line))
	check(t, err)
	if denials, _ := p.Denials(); len(denials) != 3 || !strings.Contains(denials[0].Rule, "share of open files") {
		t.Errorf("got %v; want a denial for each mount", denials)
	}
	return n
}

func TestARunThatHoardsFilesLeavesOthersTheirShare(t *testing.T) {
	need(t, true)
	size := useDescriptors(t, 4096)
	if got, want := hoard(t, "greedy"), size.Floor+size.Shared/3; got != want {
		t.Errorf("one run got %d in three mounts; want %d", got, want)
	}
	for range 5 {
		if got := hoard(t, "greedy"); got < size.Floor {
			t.Errorf("a further run got %d; want at least %d", got, size.Floor)
		}
	}
	if got, least := hoard(t, "other"), size.Floor+size.Shared/6; got < least {
		t.Errorf("another tenant got %d; want at least %d", got, least)
	}
}
