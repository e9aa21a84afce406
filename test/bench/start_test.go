package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"skilld/client"
	"skilld/internal/testdaemon"
)

// pause lets each way finish its clean-up before the next is timed.
const pause = 30 * time.Millisecond

var scripts = map[string]string{
	"skills/public/hello/SKILL.md":         "---\nname: hello\ndescription: Greets.\n---\n",
	"skills/public/hello/scripts/hello.sh": "echo hello\n",
}

// way is one way to run the script. It returns the script's output.
type way struct {
	name string
	run  func() ([]byte, error)
}

func program(name string, args ...string) func() ([]byte, error) {
	return func() ([]byte, error) { return exec.Command(name, args...).Output() }
}

// compare takes the ways in turn, so that all meet the same noise, and prints
// each one's median as a ratio to every baseline's.
func compare(b *testing.B, ways []way, baselines ...string) {
	times := map[string][]time.Duration{}
	for b.Loop() {
		for _, w := range ways {
			time.Sleep(pause)
			began := time.Now()
			out, err := w.run()
			times[w.name] = append(times[w.name], time.Since(began))
			if err != nil || string(out) != "hello\n" {
				b.Fatalf("%s: %q, %v", w.name, out, err)
			}
		}
	}
	percentile := func(name string, p int) float64 {
		slices.Sort(times[name])
		return times[name][(len(times[name])-1)*p/100].Seconds() * 1000
	}
	for _, w := range ways {
		fmt.Printf("%-24s median %7.2f ms  p99 %7.2f ms", w.name, percentile(w.name, 50), percentile(w.name, 99))
		for _, base := range baselines {
			fmt.Printf("  %6.2f x %s", percentile(w.name, 50)/percentile(base, 50), base)
		}
		fmt.Println()
	}
}

// BenchmarkStart times a one-line bash script.
func BenchmarkStart(b *testing.B) {
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		b.Fatal("this needs bubblewrap: ", err)
	}
	d := testdaemon.Start(b, scripts)
	script := filepath.Join(d.Dir, "skills/public/hello/scripts/hello.sh")
	compare(b, []way{
		{"no sandbox", program("bash", script)},
		{"bubblewrap", program(bwrap, "--unshare-all", "--die-with-parent", "--new-session", "--ro-bind", "/usr", "/usr",
			"--ro-bind", "/bin", "/bin", "--ro-bind", "/lib", "/lib", "--ro-bind-try", "/lib64", "/lib64",
			"--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--ro-bind", script, "/hello.sh", "bash", "/hello.sh")},
		{"skilld run", func() ([]byte, error) { return d.Command("run", "--backend", "native", "hello", "hello").Output() }},
		{"/v1/execute", func() ([]byte, error) {
			result, err := d.Execute(b.Context(), client.Request{Skill: "hello", Script: "hello", Workspace: "w"})
			if err != nil {
				return nil, err
			}
			return []byte(result.Stdout), nil
		}},
	}, "no sandbox", "bubblewrap")
}
