package httpapi_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"skilld/client"
)

// hold starts a run that goes on until its stdin is closed, and returns the
// function that closes it and gives the result.
func (r rig) hold() func() *client.Result {
	stdin, writer := io.Pipe()
	command, running := sleeper()
	done := make(chan *client.Result, 1)
	go func() {
		result, _ := r.Stream(r.Context(), client.Request{Command: command + " & cat; echo finished"}, client.Streams{Stdin: stdin})
		done <- result
	}()
	r.Eventually("the script to start", running)
	return func() *client.Result {
		writer.Close()
		return <-done
	}
}

func TestSIGTERMDrains(t *testing.T) {
	r := newRig(t, withCommands)
	if info, err := os.Stat(r.Socket); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v, %v", info, err)
	}
	finish := r.hold()
	// A second daemon on the same state leaves the first one's run alone.
	if out, err := r.Command("serve", "--socket", r.Socket).CombinedOutput(); err == nil || !strings.Contains(string(out), "already listening") {
		t.Errorf("a second daemon gave %v: %s", err, out)
	}
	r.check(r.Process.Signal(syscall.SIGTERM))
	r.Eventually("the socket to go", func() bool { _, err := os.Stat(r.Socket); return err != nil })
	if result := finish(); result == nil || result.Stdout != "finished\n" || r.Wait() != 0 {
		t.Errorf("got %+v, and the log:\n%s", result, r.Log())
	}
}

func TestSecondSignalCancels(t *testing.T) {
	r := newRig(t, withCommands)
	finish := r.hold()
	r.check(r.Process.Signal(syscall.SIGTERM))
	r.WaitForLog("draining")
	r.check(r.Process.Signal(syscall.SIGTERM))
	r.Wait()
	if result := finish(); result == nil || result.Status != client.StatusCanceled {
		t.Errorf("got %+v", result)
	}
}

func TestSIGKILLLeavesNothing(t *testing.T) {
	r := newRig(t, withCommands)
	r.command("kept", "echo before >f")
	command, running := sleeper()
	go func() { _, _ = r.Execute(t.Context(), client.Request{Command: "touch placeholder; " + command}) }()
	r.Eventually("the script to start", running)
	r.check(r.Process.Kill())
	r.Wait()
	r.Eventually("the script to end", func() bool { return !running() })

	r.Start() // over the stale socket
	if got := r.command("kept", "cat f").Stdout; got != "before\n" {
		t.Errorf("the workspace has %q", got)
	}
	r.Eventually("the ephemeral workspace to go", func() bool {
		left, _ := filepath.Glob(r.Dir + "/state/workspaces/*/*/workspace/placeholder")
		return len(left) == 0
	})
	if log := r.audit("--status", "interrupted"); !strings.Contains(log, command) {
		t.Errorf("the run is not marked: %s", log)
	}
	if mounts, _ := os.ReadFile("/proc/self/mountinfo"); strings.Contains(string(mounts), r.Dir) {
		t.Errorf("mounts are left:\n%s", mounts)
	}
}

func TestCtrlCEndsALocalRun(t *testing.T) {
	r := newRig(t, withCommands)
	command, running := sleeper()
	// Nobody reads its output.
	cmd := r.Command("exec", "yes & sleep 0.2; "+command)
	_, err := cmd.StdoutPipe()
	r.check(err)
	r.check(cmd.Start())
	r.Eventually("the script to start", running)
	r.check(cmd.Process.Signal(os.Interrupt))
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 130 || running() {
		t.Errorf("got %v; still running: %v", cmd.ProcessState, running())
	}
}

func TestReload(t *testing.T) {
	r := newRig(t, "version: 1\n")
	run := func() error { _, err := r.Execute(t.Context(), client.Request{Command: "true"}); return err }
	reload := func(config, log string) {
		r.Write("skilld.yaml", config)
		r.check(r.Process.Signal(syscall.SIGHUP))
		r.WaitForLog(log)
	}
	r.wantCode(run(), "commands_disabled")
	reload(withCommands, "reloaded")
	r.check(run())
	reload("version: 1\nlimts: {}\n", "skilld.yaml:2")
	reload("version: 1\nmounts: [{host_path: absent, container_path: /a}]\n", "absent")
	reload("version: 1\nbackend: docker\n", "needs a restart")
	r.check(run())
	r.Write("skilld.yaml", withCommands)
	r.Eventually("all reloads to be recorded", func() bool { return strings.Count(r.audit("--event", "reload", "--status", "failed"), "\n") == 3 })
}
