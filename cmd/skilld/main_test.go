package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"skilld/internal/testdaemon"
)

// TestScripts drives the built binary through each file in testdata. A script
// has a state folder of its own, $EXAMPLES and a short $SOCKET path, and:
//
//	exits STATUS PROGRAM ARG...   is exec for a given exit status
//	await PATH                    waits until PATH exists
//	[fuse], [root]                hold where /dev/fuse can be opened, and for root
func TestScripts(t *testing.T) {
	binary := testdaemon.Binary(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			short, err := os.MkdirTemp("", "skilld")
			env.Defer(func() { os.RemoveAll(short) })
			env.Setenv("SOCKET", filepath.Join(short, "s.sock"))
			env.Setenv("PATH", filepath.Dir(binary)+":"+env.Getenv("PATH"))
			env.Setenv("XDG_STATE_HOME", filepath.Join(env.WorkDir, ".state"))
			env.Setenv("EXAMPLES", filepath.Join(testdaemon.Root(), "examples"))
			env.Vars = append(env.Vars, testdaemon.NoEngines(short)...)
			return err
		},
		Condition: condition,
		Cmds:      map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "await": await},
	})
}

func condition(name string) (bool, error) {
	switch name {
	case "root":
		return os.Geteuid() == 0, nil
	case "fuse":
		fuse, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
		if err != nil && os.Getenv("CI") == "true" && os.Geteuid() == 0 {
			return false, err
		}
		return err == nil && fuse.Close() == nil, nil
	}
	return false, errors.New("unknown condition " + name)
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Fatalf("%v", err)
		}
		got = exit.ExitCode()
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("the exit status is %d, not %s", got, args[0])
	}
}

func await(ts *testscript.TestScript, _ bool, args []string) {
	for range 3000 {
		if _, err := os.Stat(ts.MkAbs(args[0])); err == nil {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	ts.Fatalf("%s did not appear", args[0])
}
