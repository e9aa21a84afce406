package mounts

import (
	"io"
	"os"
	"strings"
	"testing"

	"skilld/internal/budget"
)

func TestSlowTransfersLeaveOtherTenantsTheirShare(t *testing.T) {
	usual := budget.FileRequests
	budget.FileRequests = budget.NewPool(budget.Size{Most: 1, Shared: 21})
	t.Cleanup(func() { budget.FileRequests = usual })
	h := newTree(t, "state/w/work/f")
	plan := func(tenant string) *Plan { return h.plan(t, Layout{Tenant: tenant}) }

	body, upload := io.Pipe()
	written := make(chan error)
	uploader := plan("greedy")
	go func() {
		_, err := uploader.Write("new", body, 10)
		written <- err
	}()
	_, err := upload.Write([]byte("x"))
	check(t, err)
	var files []*os.File
	for range 9 {
		f, err := plan("greedy").Open("f")
		check(t, err)
		defer f.Close()
		files = append(files, f)
	}

	try := func(tenant, want string) {
		t.Helper()
		p := plan(tenant)
		f, open := p.Open("f")
		f.Close()
		_, write := p.Write("g", strings.NewReader(""), 1)
		_, _, list := p.List(t.Context(), ".")
		_, _, grep := p.Grep(t.Context(), Search{Path: ".", Pattern: "x"})
		for i, err := range []error{open, write, list, grep, p.Delete(t.Context(), "g", false)} {
			if codeOf(err) != want {
				t.Errorf("call %d of %s: got %v; want %q", i, tenant, err, want)
			}
		}
	}
	try("greedy", "overloaded")
	try("other", "")
	files[0].Close()
	try("greedy", "")
	upload.Close()
	check(t, <-written)
	for _, f := range files {
		f.Close()
	}
	if try("greedy", ""); budget.FileRequests.Held() != 0 {
		t.Errorf("%d requests never ended", budget.FileRequests.Held())
	}
}
