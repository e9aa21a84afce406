package httpapi_test

import (
	"testing"

	"skilld/client"
)

func TestAScriptHasWhatALoginHas(t *testing.T) {
	r := newRig(t, withCommands, "skills/public/alpha/scripts/pwd.py", `import os; print(os.environ["PWD"])`)
	result := r.command("", `set -eu; echo $USER $LOGNAME $(whoami) $(umask) $(tput cols) $(nproc); tput setaf 1 >$XDG_RUNTIME_DIR/f
$SHELL -c 'wc -c </etc/machine-id'; git config user.name`)
	if want := "skill skill skill 0022 80 1\n33\nskill\n"; result.Stdout != want {
		t.Errorf("got %q, want %q; %s", result.Stdout, want, result.Stderr)
	}
	// A shell would set PWD itself.
	result, err := r.Execute(t.Context(), client.Request{Skill: "alpha", Script: "pwd", Cwd: "/tmp"})
	if r.check(err); result.Stdout != "/tmp\n" {
		t.Errorf("PWD is %q; %s", result.Stdout, result.Stderr)
	}
}

func TestTheConfigurationAndTheRequestOverrideDefaults(t *testing.T) {
	r := newRig(t, withCommands+"env: {OMP_NUM_THREADS: '7', USER: configured}\n")
	result, err := r.Execute(t.Context(), client.Request{
		Command: "echo $OMP_NUM_THREADS $USER $GOMAXPROCS $TERM $PYTHON_CPU_COUNT $MAGICK_MEMORY_LIMIT",
		Env:     map[string]string{"GOMAXPROCS": "5", "TERM": "dumb"}, Limits: client.Limits{Memory: "64MiB"},
	})
	if r.check(err); result.Stdout != "7 configured 5 dumb 1 33554432\n" {
		t.Errorf("got %q; %s", result.Stdout, result.Stderr)
	}
}
