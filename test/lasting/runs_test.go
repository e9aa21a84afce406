package lasting

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"skilld/client"
	"skilld/internal/testdaemon"
)

func (s *site) submit(command string) string {
	s.t.Helper()
	return must(s.Submit(s.t.Context(), client.Request{Command: command, Workspace: "w"}, ""))(s.t).ID
}

func (s *site) await(id string) *client.Run {
	s.t.Helper()
	return must(s.Run(s.t.Context(), id, client.RunOptions{Wait: time.Minute}))(s.t)
}

func (s *site) awaitOutput(id string) {
	s.t.Helper()
	for _, err := range s.Output(s.t.Context(), id, client.OutputOptions{}) {
		must(0, err)(s.t)
		return
	}
}

const untilGo = "until [ -e go ]; do sleep .02; done; "

func (s *site) letGo() { must(s.WriteFile(s.t.Context(), "w", "go", strings.NewReader("")))(s.t) }

func TestAKilledClientReadsEveryByteOnce(t *testing.T) {
	s := serve(t, "", nil)
	const half = `python3 -c 'import os; [os.write(1 + i % 2, "é%d\n".encode() % i + b"\xff" * (i % 7 == 0)) for i in range(20000)]'; `
	id := strings.TrimSpace(string(must(s.remote("exec", "--workspace", "w", "--detach", half+untilGo+half+"exit 3").Output())(t)))
	var stdout, stderr strings.Builder
	var offset int64
	follow := func(until int64) (last client.Event) {
		logs := s.remote("runs", "logs", "--json", "--follow", "--offset", fmt.Sprint(offset), id)
		events := json.NewDecoder(bufio.NewReader(must(logs.StdoutPipe())(t)))
		must(0, logs.Start())(t)
		defer func() { _, _ = logs.Process.Kill(), logs.Wait() }()
		for offset < until && last.Result == nil {
			last = client.Event{}
			must(0, events.Decode(&last))(t)
			must(0, client.Streams{Stdout: &stdout, Stderr: &stderr}.Pass(last))(t)
			offset = last.Offset
		}
		return last
	}
	follow(1000)
	follow(100_000)
	if run := must(s.Run(t.Context(), id, client.RunOptions{}))(t); run.State != client.StateRunning {
		t.Fatalf("after its clients were killed: %+v", run)
	}
	s.letGo()
	last := follow(1 << 30)

	want := must(s.Execute(t.Context(), client.Request{Command: half + half}))(t)
	stored := s.await(id).Result
	if stdout.String() != string(want.StdoutBase64) || stderr.String() != string(want.StderrBase64) || string(stored.StdoutBase64) != stdout.String() || last.Result.ExitCode != 3 {
		t.Errorf("read %d and %d bytes, want %d and %d; %+v", stdout.Len(), stderr.Len(), len(want.StdoutBase64), len(want.StderrBase64), last.Result)
	}
	if whole := s.Get("/v1/runs/" + id + "/output"); int64(len(whole)) != offset || s.Get("/v1/runs/"+id+"/output?offset=1") != whole[1:] {
		t.Errorf("the plain output has %d bytes, want %d", len(whole), offset)
	}
	wait := s.Command("runs", "wait", id)
	if _ = wait.Run(); wait.ProcessState.ExitCode() != 3 {
		t.Errorf("runs wait, with no daemon: %v", wait.ProcessState)
	}
}

func TestOutputIsRedactedAndKeptWithinItsLimit(t *testing.T) {
	s := serve(t, "limits: {output: 4KiB}\n", map[string]string{
		"skills/public/x/SKILL.md": testdaemon.SkillFile("x"), "skills/public/x/scripts/say.sh": `echo "first $KEY"; cat; seq 100000; echo last`,
	})
	const secret = "hush-4f9a-17"
	request := client.Request{Skill: "x", Script: "say", Secrets: map[string]string{"KEY": secret}, Stdin: strings.Repeat("in", 1<<20)}
	result := s.await(must(s.Submit(t.Context(), request, "key"))(t).ID).Result
	if !result.Truncated || len(result.Stdout) > 4096 || !strings.HasPrefix(result.Stdout, "first [redacted]\ninin") || !strings.HasSuffix(result.Stdout, "100000\nlast\n") {
		t.Errorf("got %+v", result)
	}
	s.contains(result.Stdout, "[... cut: the output was 2686069 bytes ...]")
	must(0, filepath.WalkDir(s.Dir+"/state/runs", func(name string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(name); len(data) > 5000 || strings.Contains(string(data), secret) {
			t.Errorf("%s has %d bytes, or the secret", name, len(data))
		}
		return err
	}))(t)
}

func TestAnIdempotencyKeyGivesOneRun(t *testing.T) {
	s := serve(t, "", nil)
	request := client.Request{Command: "echo x >> count; cat count", Workspace: "w", Stdin: strings.Repeat("a", 100_000)}
	ids := make([]string, 8)
	var all sync.WaitGroup
	for i := range ids {
		all.Go(func() {
			if run, err := s.Submit(t.Context(), request, "key"); err == nil {
				ids[i] = run.ID
			}
		})
	}
	all.Wait()
	s.await(ids[0])
	s.kill()
	s.Start()
	for _, id := range append(ids, must(s.Submit(t.Context(), request, "key"))(t).ID) {
		if id != ids[0] {
			t.Errorf("got the runs %q and %q", id, ids[0])
		}
	}
	if result := s.await(s.submit("cat count")).Result; result.Stdout != "x\n" || len(must(s.Runs(t.Context()))(t).Runs) != 2 {
		t.Errorf("it ran more than once: %+v", result)
	}
	request.Stdin += "b"
	s.refused(errorOf(s.Submit(t.Context(), request, "key")), "idempotency_conflict", ids[0])
}

func TestAnAcknowledgedRunIsNeverForgotten(t *testing.T) {
	for name, signals := range map[string][]os.Signal{"SIGKILL": {syscall.SIGKILL}, "two signals": {syscall.SIGTERM, syscall.SIGINT}} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, "capacity: {runs: 1}\n", nil)
			done := s.await(s.submit("echo done")).ID
			running, queued := s.submit("echo so far; sleep 100"), s.submit("echo never")
			s.awaitOutput(running)
			for _, signal := range signals {
				must(0, s.Process.Signal(signal))(t)
			}
			s.Wait()
			s.Start()
			for id, want := range map[string]string{done: "ok done\n", running: "interrupted so far\n", queued: "interrupted "} {
				if result := s.await(id).Result; result.Status+" "+result.Stdout != want {
					t.Errorf("got %+v, want %q", result, want)
				}
			}
		})
	}
}

func TestTheQueueAndCancel(t *testing.T) {
	s := serve(t, "capacity: {runs: 1, queue: 2, wait: 1ms}\n", nil)
	running, dropped, patient := s.submit("echo a; sleep 100"), s.submit("touch dropped"), s.submit("ls")
	s.refused(errorOf(s.Submit(t.Context(), client.Request{Command: "true"}, "key")), "overloaded")
	s.refused(errorOf(s.Submit(t.Context(), client.Request{Skill: "none", Script: "x"}, "key")), "skill_not_found")
	s.awaitOutput(running)
	if list := must(s.Runs(t.Context()))(t).Runs; len(list) != 3 || list[0].State != client.StateQueued || list[2].State != client.StateRunning {
		t.Errorf("got %+v", list)
	}
	for _, id := range []string{dropped, running, running} {
		if run := must(s.Cancel(t.Context(), id))(t); run.State != client.StateDone || run.Result.Status != client.StatusCanceled {
			t.Errorf("got %+v", run)
		}
	}
	if result := s.await(patient).Result; result.Status != client.StatusOK || result.Stdout != "" {
		t.Errorf("got %+v", result)
	}
	run := s.await(must(s.Submit(t.Context(), client.Request{Command: "true", Cwd: "/none"}, "key"))(t).ID)
	if run.Error == nil || run.Error.Code != "invalid_cwd" {
		t.Errorf("got %+v", run)
	}
	for _, err := range s.Output(t.Context(), running, client.OutputOptions{Offset: 3}) {
		s.refused(err, "invalid_offset")
	}
}

func TestResultsAreBoundedAndPrivate(t *testing.T) {
	s := serve(t, "results: {count: 2, size: 100KiB}\nprofiles: {a: {token_file: a}, b: {token_file: b}}\n", map[string]string{"a": "a", "b": "b"})
	other := client.New(s.Socket, client.WithToken("b"))
	defer other.Close()
	s.Client = client.New(s.Socket, client.WithToken("a"))
	theirs := must(other.Submit(t.Context(), client.Request{Command: "true"}, "key"))(t).ID
	s.refused(errorOf(s.Run(t.Context(), theirs, client.RunOptions{})), "run_not_found")
	s.refused(errorOf(s.Cancel(t.Context(), theirs)), "run_not_found")

	left := func(n int) {
		s.Eventually("old results go", func() bool { return len(must(s.Runs(t.Context()))(t).Runs) == n })
	}
	first := s.await(must(s.Submit(t.Context(), client.Request{Command: "echo 1 > ../outputs/f"}, "key"))(t).ID)
	for _, w := range must(s.Workspaces(t.Context()))(t).Workspaces {
		if time.Until(w.Expires) < 23*time.Hour {
			t.Errorf("its files go before its result: %+v", w)
		}
	}
	s.await(s.submit("true"))
	s.await(s.submit("true"))
	left(2)
	s.refused(errorOf(s.Run(t.Context(), first.ID, client.RunOptions{})), "run_not_found")
	s.Eventually("its files go with it", func() bool {
		return errorOf(s.Stat(t.Context(), first.ID, "/mnt/user-data/outputs/f")) != nil
	})
	s.await(s.submit("head -c 200000 /dev/zero"))
	left(1)
	must(other.Run(t.Context(), theirs, client.RunOptions{}))(t)
}

func TestASecondDaemonFollowsARunAndLeavesItAlone(t *testing.T) {
	s := serve(t, "", nil)
	id := s.submit("echo a; " + untilGo + "echo b")
	s.awaitOutput(id)
	if out, _ := s.Command("runs", "cancel", id).CombinedOutput(); !strings.Contains(string(out), "another daemon") {
		t.Errorf("got %s", out)
	}
	logs := s.Command("runs", "logs", "-f", id)
	out := bufio.NewReader(must(logs.StdoutPipe())(t))
	must(0, logs.Start())(t)
	first := must(out.ReadString('\n'))(t)
	s.letGo()
	if rest := must(io.ReadAll(out))(t); first+string(rest) != "a\nb\n" || logs.Wait() != nil {
		t.Errorf("got %q and %q", first, rest)
	}
}
