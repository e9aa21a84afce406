package audit

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/lease"
	"skilld/internal/refusal"
	"skilld/internal/testfault"
)

var roomy = Options{MaxSize: 64 << 20, Keep: 2}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func open(t testing.TB, state string, options Options) *Log {
	l := must(Open(state, options))
	t.Cleanup(l.Close)
	return l
}

func read(state string, filter Filter) []Entry {
	var entries []Entry
	check(Read(context.Background(), state, filter, func(e Entry) error {
		entries = append(entries, e)
		return nil
	}))
	return entries
}

func brief(entries ...Entry) string {
	var lines []string
	for _, e := range entries {
		line := fmt.Sprint(e.Record.Event, " ", e.Record.RunID, " ", e.Record.Status)
		if e.Problem != nil {
			line = "problem"
		}
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return strings.Join(lines, ", ")
}

func appendRaw(state, text string) {
	file := must(os.OpenFile(folderIn(state).path(currentFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
	must(file.WriteString(text))
	check(file.Close())
}

// TestChild is the other process of the tests below.
func TestChild(t *testing.T) {
	state := os.Getenv("AUDIT_STATE")
	switch role := os.Getenv("AUDIT_ROLE"); role {
	case "":
		t.Skip("runs only as a child process")
	case "start":
		check(open(t, state, roomy).Append(Record{Event: RunStart, RunID: "run-a", Skill: "pdf"}))
		fmt.Println("started")
		must(io.Copy(io.Discard, os.Stdin))
	case "full":
		// The limit on file size cuts a write short, as a full disk does.
		signal.Ignore(unix.SIGXFSZ)
		l := open(t, state, roomy)
		check(l.Append(Record{Event: Reload, Status: strings.Repeat("x", 800)}))
		var limit unix.Rlimit
		check(unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
		check(unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1000, Max: limit.Max}))
		_, code := refusal.Of(l.Append(Record{Event: RunStart, RunID: "run-a", Command: strings.Repeat("x", 500)}))
		check(unix.Setrlimit(unix.RLIMIT_FSIZE, &limit))
		equal(t, "code", code, "audit_unavailable")
	default:
		l := open(t, state, Options{MaxSize: 50_000, Keep: 1000})
		var group sync.WaitGroup
		for writer := range 2 {
			group.Go(func() {
				for i := range 100 {
					check(l.Append(Record{Event: Refusal, Skill: fmt.Sprint(role, writer), Status: strconv.Itoa(i), Error: strings.Repeat("x", 50*i)}))
				}
			})
		}
		group.Wait()
	}
}

func child(t *testing.T, state, role string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^TestChild$")
	cmd.Env = append(os.Environ(), "AUDIT_STATE="+state, "AUDIT_ROLE="+role)
	cmd.Stderr = os.Stderr
	return cmd
}

func TestProcessesAppendAndRotateAtOnce(t *testing.T) {
	state := t.TempDir()
	writers := []*exec.Cmd{child(t, state, "a"), child(t, state, "b"), child(t, state, "c")}
	for _, w := range writers {
		check(w.Start())
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var followed []Entry
	check(Follow(ctx, state, Filter{}, func(e Entry) error {
		if followed = append(followed, e); len(followed) == 600 {
			cancel()
		}
		return e.Problem
	}))
	for _, w := range writers {
		check(w.Wait())
	}
	next := map[string]int{}
	for _, e := range followed {
		equal(t, "next of "+e.Record.Skill, e.Record.Status, strconv.Itoa(next[e.Record.Skill]))
		next[e.Record.Skill]++
	}
	if len(followed) != 600 || !reflect.DeepEqual(followed, read(state, Filter{})) {
		t.Errorf("followed %d records, and read %d", len(followed), len(read(state, Filter{})))
	}
	numbers, _, err := folderIn(state).numbers()
	check(err)
	for _, n := range numbers {
		if info := must(os.Stat(folderIn(state).rotated(n))); info.Size() > 50_000 || info.Mode() != 0o600 {
			t.Errorf("%s has %d bytes and mode %v", info.Name(), info.Size(), info.Mode())
		}
	}
}

func TestRotationKeepsTheNewest(t *testing.T) {
	state := t.TempDir()
	l := open(t, state, Options{MaxSize: 1, Keep: 2})
	for i := range 6 {
		check(l.Append(Record{Event: Reload, Status: strconv.Itoa(i)}))
	}
	check(l.Sync())
	equal(t, "records", brief(read(state, Filter{})...), "reload 3, reload 4, reload 5")
}

func TestKilledRunIsInterruptedOnce(t *testing.T) {
	state := t.TempDir()
	cmd := child(t, state, "start")
	defer must(cmd.StdinPipe()).Close()
	out := bufio.NewReader(must(cmd.StdoutPipe()))
	check(cmd.Start())
	must(out.ReadString('\n'))
	l := open(t, state, roomy)
	check(l.Append(Record{Event: RunStart, RunID: "run-b"}))
	check(l.Recover())
	equal(t, "while it lives", brief(read(state, Filter{})...), "run_start run-a, run_start run-b")
	check(cmd.Process.Kill())
	_ = cmd.Wait()
	check(l.Recover())
	check(l.Append(Record{Event: RunEnd, RunID: "run-b", Status: "ok"}))
	equal(t, "markers", markersInUse(l), 0)
	check(l.Recover())
	equal(t, "ends", brief(read(state, Filter{Event: RunEnd})...), "run_end run-a interrupted, run_end run-b ok")
	equal(t, "by skill", brief(read(state, Filter{Skill: "pdf"})...), "run_start run-a, run_end run-a interrupted")
}

func TestMarkersOfACrash(t *testing.T) {
	state := t.TempDir()
	l := open(t, state, Options{MaxSize: 1, Keep: 9})
	check(l.Append(Record{Event: RunStart, RunID: "run-a"}))
	marker := must(os.ReadFile(l.dir.path(runningFolder, "run-a")))
	check(l.Append(Record{Event: RunEnd, RunID: "run-a", Status: "ok"}))
	check(l.Append(Record{Event: Reload}))
	check(os.WriteFile(l.dir.path(runningFolder, "run-left"), marker, 0o600))
	check(os.WriteFile(l.dir.path(runningFolder, "run-torn"), marker[:20], 0o600))
	check(l.Recover())
	equal(t, "records", brief(read(state, Filter{})...), "run_start run-a, run_end run-a ok, reload")
	equal(t, "markers", markersInUse(l), 0)
}

func markersInUse(l *Log) int {
	return len(must(os.ReadDir(l.dir.path(runningFolder)))) - len(l.spares)
}

func TestASpareMarkerStandsOnlyForTheRunThatHasIt(t *testing.T) {
	for name, c := range map[string]struct {
		between func(*Log)
		next    []string // the second run's arguments; nil for no second run
	}{
		"left spare":      {func(*Log) {}, nil},
		"a shorter start": {func(*Log) {}, []string{}},
		"a longer start":  {func(*Log) {}, []string{strings.Repeat("x", 50_000)}},
		"deleted":         {func(l *Log) { check(os.RemoveAll(l.dir.path(runningFolder))) }, []string{}},
	} {
		state := t.TempDir()
		l := open(t, state, Options{MaxSize: 1, Keep: 1})
		check(l.Append(Record{Event: RunStart, RunID: "run-a", Args: []string{strings.Repeat("x", 500)}}))
		check(l.Append(Record{Event: RunEnd, RunID: "run-a", Status: "ok"}))
		// Rotation takes the run out of the log.
		check(errors.Join(l.Append(Record{Event: Reload}), l.Append(Record{Event: Reload})))
		c.between(l)
		want := ""
		if c.next != nil {
			check(l.Append(Record{Event: RunStart, RunID: "run-b", Args: c.next}))
			want = "run_end run-b interrupted"
		}
		for _, m := range l.spares { // as in a crash
			m.Release()
		}
		l.spares = nil
		l.Close()
		l = open(t, state, roomy)
		check(l.Recover())
		equal(t, name, brief(read(state, Filter{Event: RunEnd})...), want)
		equal(t, name+": markers", markersInUse(l), 0)
	}
}

func TestTornLineSparesTheNext(t *testing.T) {
	state := t.TempDir()
	l := open(t, state, roomy)
	appendRaw(state, `{"v":1,"event":"run_st`)
	check(l.Append(Record{Event: Reload}))
	equal(t, "records", brief(read(state, Filter{})...), "problem, reload")
}

func TestFullDiskLeavesNothingBehind(t *testing.T) {
	state := t.TempDir()
	if out, err := child(t, state, "full").Output(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	l := open(t, state, roomy)
	check(l.Recover())
	check(l.Append(Record{Event: Refusal}))
	equal(t, "after the first", brief(read(state, Filter{})[1:]...), "refusal")
}

func TestAppendFails(t *testing.T) {
	defer func(old time.Duration) { lockTimeout = old }(lockTimeout)
	lockTimeout = 10 * time.Millisecond
	for name, spoil := range map[string]func(*Log){
		"FIFO":    func(l *Log) { check(unix.Mkfifo(l.dir.path(currentFile), 0o600)) },
		"symlink": func(l *Log) { check(os.Symlink(l.dir.path("elsewhere"), l.dir.path(currentFile))) },
		"locked":  func(l *Log) { t.Cleanup(must(lease.Try(l.dir.path(), lease.Exclusive)).Release) },
		"closed":  (*Log).Close,
	} {
		l := open(t, t.TempDir(), roomy)
		spoil(l)
		_, code := refusal.Of(l.Append(Record{Event: RunStart, RunID: "run-a"}))
		equal(t, name, code, "audit_unavailable")
		equal(t, name+": markers", markersInUse(l), 0)
	}
}

func TestEndOutlivesAFailure(t *testing.T) {
	defer func(old time.Duration) { lockTimeout = old }(lockTimeout)
	lockTimeout = 200 * time.Millisecond
	for name, spoil := range map[string]func(*Log) (mend func()){
		"locked": func(l *Log) func() { return must(lease.Try(l.dir.path(), lease.Shared)).Release },
		"nothing can be written": func(*Log) func() {
			signal.Ignore(unix.SIGXFSZ)
			var limit unix.Rlimit
			check(unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
			check(unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Max: limit.Max}))
			return func() { check(unix.Setrlimit(unix.RLIMIT_FSIZE, &limit)) }
		},
		"no descriptors": func(*Log) func() { return testfault.Descriptors(t, 0) },
	} {
		state := t.TempDir()
		l := open(t, state, roomy)
		check(l.Append(Record{Event: RunStart, RunID: "run-a"}))
		mend := spoil(l)
		err := l.Append(Record{Event: RunEnd, RunID: "run-a", Status: "ok"})
		_ = l.Recover()
		mend()
		check(err)
		equal(t, name+": at first", brief(read(state, Filter{})...), "run_start run-a")
		check(l.Append(Record{Event: Reload}))
		equal(t, name, brief(read(state, Filter{})...), "run_start run-a, reload, run_end run-a ok")
		equal(t, name+": markers", markersInUse(l), 0)
	}
}

func TestRecoveryNeverGuesses(t *testing.T) {
	state := t.TempDir()
	l := open(t, state, Options{MaxSize: 1, Keep: 9})
	check(l.Append(Record{Event: RunStart, RunID: "run-a"}))
	marker := must(os.ReadFile(l.dir.path(runningFolder, "run-a")))
	check(l.Append(Record{Event: RunEnd, RunID: "run-a", Status: "ok"}))
	check(l.Append(Record{Event: Reload}))
	check(l.Sync())
	check(os.WriteFile(l.dir.path(runningFolder, "run-left"), marker, 0o600))
	testfault.UntilEnough(t, l.Recover, func() {
		equal(t, "ends", brief(read(state, Filter{Event: RunEnd})...), "run_end run-a ok")
	})
	equal(t, "markers", markersInUse(l), 0)
}

// Were anything held over the wait, this would take until lockTimeout.
func TestWaitingWritersBlockNothingElse(t *testing.T) {
	defer func(old time.Duration) { lockTimeout = old }(lockTimeout)
	lockTimeout = time.Minute
	l := open(t, t.TempDir(), roomy)
	defer must(lease.Try(l.dir.path(), lease.Exclusive)).Release()
	var writers sync.WaitGroup
	for range 2 {
		writers.Go(func() {
			if err := l.Append(Record{Event: Reload}); err == nil || errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("a writer got %v", err)
			}
		})
	}
	for len(l.turn) == 0 {
		time.Sleep(time.Millisecond)
	}
	check(errors.Join(l.SetOptions(roomy), l.Sync()))
	l.Close()
	writers.Wait()
}

func TestDeletedFolderIsMadeAgain(t *testing.T) {
	state := t.TempDir()
	l := open(t, state, roomy)
	check(os.RemoveAll(l.dir.path()))
	check(l.Append(Record{Event: RunStart, RunID: "run-a"}))
	equal(t, "records", brief(read(state, Filter{})...), "run_start run-a")
}

func TestCallersText(t *testing.T) {
	state := t.TempDir()
	l := open(t, state, roomy)
	forged := []string{"a\n{\"v\":1,\"event\":\"reload\"}\n\x1b[2J"}
	check(l.Append(Record{Event: Refusal, Args: forged, EnvNames: []string{"KEY=s3cret", "B"}}))
	huge := []string{"a" + strings.Repeat("é", maxRecord/2)}
	check(l.Append(Record{Event: Refusal, Args: huge}))
	entries := read(state, Filter{})
	equal(t, "records", brief(entries...), "refusal, refusal")
	equal(t, "arguments", entries[0].Record.Args, forged)
	equal(t, "variables", entries[0].Record.EnvNames, []string{"KEY", "B"})
	equal(t, "cut arguments", entries[1].Record.Args, []string{"a" + strings.Repeat("é", 511)})
	equal(t, "marked, and the caller's own intact", entries[1].Record.Truncated && len(huge[0]) > maxRecord, true)
}

func BenchmarkRun(b *testing.B) {
	l := open(b, b.TempDir(), roomy)
	for b.Loop() {
		check(l.Append(Record{Event: RunStart, RunID: "run-a"}))
		check(l.Append(Record{Event: RunEnd, RunID: "run-a"}))
	}
}
