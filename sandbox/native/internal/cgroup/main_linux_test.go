package cgroup

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"skilld/sandbox/internal/contract"
	"skilld/sandbox/internal/watch"
)

const roleVariable = "CGROUP_TEST_ROLE"

// before is the process's cgroups before any test could call Find.
var before string

func TestMain(m *testing.M) {
	before = ownCgroups()
	switch os.Getenv(roleVariable) {
	case "":
		_, _ = Find(context.Background()) // before any child exists
		os.Exit(m.Run())
	case "skilld":
		actAsSkilld()
	}
}

// actAsSkilld makes a group, prints its folder or the error, and holds it until
// stdin ends.
func actAsSkilld() {
	tree, err := Find(context.Background())
	var g *Group
	if err == nil {
		g, err = tree.New()
	}
	if err != nil {
		fmt.Printf("%q moved=%v\n", err, ownCgroups() != before)
	} else {
		fmt.Println(g.in(tree.memory))
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func ownCgroups() string {
	data, _ := os.ReadFile("/proc/self/cgroup")
	return string(data)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func slow(d time.Duration) time.Duration {
	factor, _ := strconv.Atoi(os.Getenv("SKILLD_TEST_SLOW"))
	return d * time.Duration(max(factor, 1))
}

func needTree(t testing.TB) *Tree {
	t.Helper()
	tree, err := Find(t.Context())
	if err == nil {
		return tree
	}
	want := os.Getenv("SKILLD_TEST_ENFORCED_BY")
	if strings.HasPrefix(want, "cgroup") || want == "" && os.Getenv("CI") == "true" && os.Geteuid() == 0 {
		t.Fatal(err)
	}
	t.Skip(err)
	return nil
}

func newGroup(t *testing.T, tree *Tree) *Group {
	t.Helper()
	g, err := tree.New()
	must(t, err)
	t.Cleanup(func() { must(t, g.Remove()) })
	return g
}

func stats(t *testing.T, g *Group) watch.Stats {
	t.Helper()
	s, err := g.Stats()
	must(t, err)
	return s
}

func roomy() contract.Limits { return contract.Limits{Memory: 256 << 20, CPUs: 2, PIDs: 64} }

// child is a process that has printed its first line and waits on stdin.
type child struct {
	*exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
	first  string
}

func start(t *testing.T, cmd *exec.Cmd) *child {
	t.Helper()
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	c := &child{Cmd: cmd, stdin: stdin, stdout: bufio.NewReader(stdout)}
	t.Cleanup(c.kill)
	line, err := c.stdout.ReadString('\n')
	must(t, err)
	c.first = strings.TrimSpace(line)
	return c
}

func (c *child) kill() {
	_ = c.Process.Kill()
	_ = c.Wait()
}

// finish lets the child go on, and returns the rest of its output.
func (c *child) finish() (string, error) {
	c.stdin.Close()
	out, _ := io.ReadAll(c.stdout)
	return strings.TrimSpace(string(out)), c.Wait()
}

// startWaiting starts a shell in g, the way a sandbox's init joins. It runs warmUp at
// once and script on finish.
func startWaiting(t *testing.T, g *Group, warmUp, script string) *child {
	t.Helper()
	join := ""
	for i := range g.Tasks() {
		join += fmt.Sprintf("echo 0 >&%d || exit; ", 3+i)
	}
	cmd := exec.Command("bash", "-c", join+warmUp+"\necho ready; read; "+script)
	cmd.ExtraFiles = g.Tasks()
	if g.Dir() != nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(g.Dir().Fd())}
	}
	return start(t, cmd)
}

// startSkilld starts another process that uses the package, in the v2 cgroup
// dir unless that is empty.
func startSkilld(t *testing.T, dir string) *child {
	t.Helper()
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = append(os.Environ(), roleVariable+"=skilld")
	if dir != "" {
		f, err := os.Open(dir)
		must(t, err)
		defer f.Close()
		cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(f.Fd())}
	}
	return start(t, cmd)
}
