package audit

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// The fixture is what released versions wrote. Never change it.
func version1(t *testing.T) string {
	state := t.TempDir()
	check(os.CopyFS(state, os.DirFS("testdata/version1")))
	return state
}

func TestVersion1(t *testing.T) {
	state := version1(t)
	entries := read(state, Filter{})
	equal(t, "records", brief(entries...),
		"run_start run-a, run_end run-a ok, refusal, file_write, file_delete, workspace_remove, reload ok, run_start run-b")
	for _, e := range entries {
		equal(t, "written again", string(must(encode(e.Record))), string(e.Raw)+"\n")
	}
	check(open(t, state, roomy).Recover())
	equal(t, "recovered", brief(read(state, Filter{Last: 1})...), "run_end run-b interrupted")
}

func TestFilters(t *testing.T) {
	state := version1(t)
	at := func(hour int) time.Time { return time.Date(2026, 3, 1, hour, 0, 0, 0, time.UTC) }
	for _, test := range []struct {
		filter Filter
		want   string
	}{
		{Filter{Since: at(11), Until: at(13)}, "refusal, file_write"},
		{Filter{Event: RunStart}, "run_start run-a, run_start run-b"},
		{Filter{Profile: "support", Last: 2}, "run_end run-a ok, refusal"},
		{Filter{Skill: "csv"}, "run_start run-b"},
		{Filter{Status: "ok", Last: 99}, "run_end run-a ok, reload ok"},
		{Filter{RunID: "run-a"}, "run_start run-a, run_end run-a ok"},
		{Filter{Workspace: "build"}, "file_write, file_delete, workspace_remove"},
		{Filter{Denied: true}, "run_end run-a ok"},
		{Filter{Denied: true, Profile: "ci"}, ""},
	} {
		equal(t, fmt.Sprintf("%+v", test.filter), brief(read(state, test.filter)...), test.want)
	}
	equal(t, "no log", len(read(t.TempDir(), Filter{Last: 3})), 0)
}

func TestLastIsTheEndOfAll(t *testing.T) {
	state := t.TempDir()
	l := open(t, state, Options{MaxSize: 5 * chunk, Keep: 99})
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 30 {
		check(l.Append(Record{Event: Refusal, Status: strconv.Itoa(i), Error: strings.Repeat("x", random.IntN(1<<random.IntN(19)))}))
	}
	all := read(state, Filter{})
	for n := 1; n <= 30; n++ {
		equal(t, fmt.Sprint("last ", n), brief(read(state, Filter{Last: n})...), brief(all[30-n:]...))
	}
}

func TestStrangeLines(t *testing.T) {
	state := t.TempDir()
	open(t, state, roomy)
	newer := `{"v":2,"event":"teleport","args":{"a":1},"status":"ok","planet":"mars"}`
	appendRaw(state, newer+"\n\nnull\n\x00\x00\n"+strings.Repeat("x", maxLine+2*chunk)+"\n"+`{"v":1,"event":"reload","extra":1}`+"\r\n")
	for _, filter := range []Filter{{}, {Last: 2}} {
		entries := read(state, filter)
		equal(t, "entries", brief(entries...), "teleport ok, problem, problem, problem, reload")
		equal(t, "raw", string(entries[0].Raw), newer)
	}
}

func TestFollowerMissesNothingSilently(t *testing.T) {
	state := t.TempDir()
	var got []Entry
	r := &reader{dir: folderIn(state), each: func(e Entry) error {
		got = append(got, e)
		return nil
	}}
	defer r.close()
	check(r.catchUp(t.Context()))
	l := open(t, state, Options{MaxSize: 1, Keep: 1})
	count := 0
	step := func(records int, want string) {
		t.Helper()
		for range records {
			count++
			check(l.Append(Record{Event: Reload, Status: strconv.Itoa(count)}))
		}
		got = nil
		check(r.catchUp(t.Context()))
		equal(t, "followed", brief(got...), want)
	}
	step(1, "reload 1")
	step(0, "")
	step(1, "reload 2")
	step(2, "reload 3, reload 4")
	step(3, "problem, reload 6, reload 7")
	check(os.Rename(l.dir.path(currentFile), l.dir.path("archived")))
	step(0, "")
	step(2, "reload 8, reload 9")
}
