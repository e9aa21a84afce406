package audit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"skilld/internal/refusal"
	"skilld/internal/testfault"
)

func fill(state string) {
	file := must(os.OpenFile(filepath.Join(state, "filler"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
	defer file.Close()
	if _, err := file.Write(make([]byte, 2<<20)); !errors.Is(err, unix.ENOSPC) {
		panic(fmt.Sprint("the disk did not fill: ", err))
	}
}

func TestEndsReachTheLogOnAFullDisk(t *testing.T) {
	state := testfault.SmallDisk(t, "1m")
	if state == "" {
		return
	}
	l := open(t, state, Options{MaxSize: 20_000, Keep: 100})
	// The lengths take the ends across the edges of blocks, and of files.
	var ends []Record
	for i := range 24 {
		r := Record{Event: RunStart, RunID: fmt.Sprint("run-", i), Command: strings.Repeat("x", 400*i)}
		check(l.Append(r))
		r.Event, r.Status = RunEnd, "disk_limit"
		r.Denials = slices.Repeat([]Denial{{Operation: "read", Path: "/mnt/secret", Rule: "deny"}}, 10*i)
		ends = append(ends, r)
	}
	for _, end := range ends {
		fill(state)
		check(l.Append(end))
		got := read(state, Filter{Event: RunEnd, RunID: end.RunID})
		if equal(t, "end", brief(got...), "run_end "+end.RunID+" disk_limit"); len(got) == 1 {
			r := got[0].Record
			equal(t, "whole, or marked", len(r.Denials) == len(end.Denials), !r.Truncated)
			equal(t, "the first denials", len(r.Denials) >= min(len(end.Denials), 75), true)
		}
	}
	fill(state)
	// A spare marker has the room for one more.
	started, err := 0, l.Append(Record{Event: RunStart, RunID: "run-a"})
	for ; err == nil && started < maxSpares; started++ {
		err = l.Append(Record{Event: RunStart, RunID: fmt.Sprint("run-a", started)})
	}
	equal(t, "a further start", refusal.Code(err), "audit_unavailable")
	equal(t, "markers", markersInUse(l), started)
}
