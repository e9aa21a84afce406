// Package testengine owns the private container engines that tests run. Each has
// its own sockets and folders, and ends with its test. It never uses an engine
// that the machine has.
//
// Containers' cgroups have relative paths, which the runtime puts beneath the
// test's own cgroup on v1, and beside it on v2.
package testengine

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// Engine is a running containerd, or a dockerd on one.
type Engine struct {
	// Socket is the path at which it listens.
	Socket string
	// Env points skilld at it, and away from every other engine.
	Env []string

	t       testing.TB
	dir     string
	command []string
	client  []string // its own command-line client
	list    []string // the client's arguments to list containers
	daemon  *daemon
}

// Containerd starts a containerd. Where it cannot, the test is skipped, or fails
// if it runs as root in CI.
func Containerd(t testing.TB) *Engine {
	t.Helper()
	require(t, "containerd", "ctr", "runc")
	e := newEngine(t, "containerd.sock")
	// Runtime state and shim sockets are filed by namespace in a folder of the machine's.
	namespace := filepath.Base(e.dir)
	e.Env = []string{"CONTAINERD_ADDRESS=" + e.Socket, "CONTAINERD_NAMESPACE=" + namespace, "DOCKER_HOST=unix://" + e.dir + "/none"}
	e.command = []string{"containerd", "--config", e.write("config.toml", fmt.Sprintf(`version = 2
root = "%[1]s/root"
state = "%[1]s/state"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
[grpc]
address = %[2]q
`, e.dir, e.Socket))}
	e.client, e.list = []string{"ctr", "--address", e.Socket, "--namespace", namespace}, []string{"containers", "list", "--quiet"}
	e.Start()
	t.Cleanup(func() {
		e.Start()
		for _, name := range e.Containers() {
			_, _ = e.Client("tasks", "delete", "--force", name)
		}
		e.Stop()
		_ = os.Remove("/run/containerd/runc/" + namespace)
	})
	return e
}

// Docker starts a dockerd, with any further flags, on a containerd of its own.
// It skips as [Containerd] does.
func Docker(t testing.TB, flags ...string) *Engine {
	t.Helper()
	require(t, "dockerd", "docker")
	containerd := Containerd(t)
	e := newEngine(t, "docker.sock")
	host := "unix://" + e.Socket
	e.Env = []string{"DOCKER_HOST=" + host, "CONTAINERD_ADDRESS=" + e.dir + "/none"}
	// Docker 20.10 would write a key to /etc, and later ones reject the setting.
	config := "{}"
	if version, _ := exec.Command("dockerd", "--version").Output(); strings.Contains(string(version), " 20.10.") {
		config = fmt.Sprintf(`{"deprecated-key-path": %q}`, e.dir+"/key.json")
	}
	e.command = append([]string{
		"dockerd", "--config-file", e.write("daemon.json", config), "--containerd", containerd.Socket, "--host", host,
		"--data-root", e.dir + "/data", "--exec-root", e.dir + "/exec", "--pidfile", e.dir + "/pid",
		"--iptables=false", "--ip6tables=false", "--bridge=none", "--ip-forward=false", "--ip-masq=false",
		"--exec-opt", "native.cgroupdriver=cgroupfs", "--cgroup-parent", ".",
	}, flags...)
	e.client, e.list = []string{"docker", "--config", e.dir, "--host", host}, []string{"ps", "--all", "--format", "{{.Names}}"}
	e.Start()
	t.Cleanup(func() {
		e.Start() // one that was killed has containers and mounts to clear away
		e.Stop()
	})
	return e
}

func require(t testing.TB, programs ...string) {
	t.Helper()
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("only root on Linux can start an engine")
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "true" {
			t.Fatal(err)
		} else if err != nil {
			t.Skip(err)
		}
	}
}

func newEngine(t testing.TB, socket string) *Engine {
	// A test's own folder can be too long for a socket's path.
	dir, err := os.MkdirTemp("", "skilld-test-")
	if err != nil {
		t.Fatal(err)
	}
	e := &Engine{t: t, dir: dir, Socket: filepath.Join(dir, socket)}
	t.Cleanup(func() {
		e.Stop()
		// What is still mounted there could be anyone's files.
		if mounts, _ := os.ReadFile("/proc/self/mountinfo"); strings.Contains(string(mounts), " "+dir+"/") {
			t.Errorf("the engine left mounts in %s", dir)
		} else if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return e
}

func (e *Engine) write(name, content string) string {
	path := filepath.Join(e.dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		e.t.Fatal(err)
	}
	return path
}

// Setenv applies Env for the length of a test.
func (e *Engine) Setenv(t testing.TB) {
	for _, variable := range e.Env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// Start starts the engine unless it runs, and waits until it answers.
func (e *Engine) Start() {
	e.t.Helper()
	if e.daemon != nil {
		return
	}
	log := filepath.Join(e.dir, "log")
	var err error
	if e.daemon, err = startDaemon(e.command, log); err != nil {
		e.t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && !e.daemon.ended(); time.Sleep(50 * time.Millisecond) {
		if _, err = os.Stat(e.Socket); err != nil {
			continue
		}
		if _, err = e.Client(e.list...); err == nil {
			return
		}
	}
	text, _ := os.ReadFile(log)
	e.t.Fatalf("%s did not start: %v\n%s", e.command[0], err, text[max(0, len(text)-2000):])
}

// Stop ends the engine as a service manager would.
func (e *Engine) Stop() {
	if e.daemon != nil {
		e.daemon.stop()
		e.daemon = nil
	}
}

// Client runs `docker` or `ctr` on this engine, and returns its output.
func (e *Engine) Client(args ...string) (string, error) {
	cmd := exec.Command(e.client[0], append(e.client[1:len(e.client):len(e.client)], args...)...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH")}, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return string(out), nil
}

// Containers returns the names of all its containers.
func (e *Engine) Containers() []string {
	e.t.Helper()
	out, err := e.Client(e.list...)
	if err != nil {
		e.t.Error(err)
	}
	return strings.Fields(out)
}
