package bench

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"skilld/client"
	"skilld/internal/testdaemon"
)

// BenchmarkSustained compares the throughput of skilld and bubblewrap.
func BenchmarkSustained(b *testing.B) {
	d := testdaemon.Start(b, files)
	sustain(b, []way{bubblewrap(d, bash), execute("execute", d, bash, named)})
}

// sustain has four clients take each of two ways back to back. The ratio is the second's throughput to the first's.
func sustain(b *testing.B, ways []way) {
	const clients, each = 4, 250
	spent, rounds := make([]time.Duration, len(ways)), 0
	for ; b.Loop(); rounds++ {
		for i, w := range ways {
			time.Sleep(500 * time.Millisecond)
			began := time.Now()
			var working sync.WaitGroup
			for range clients {
				working.Go(func() {
					for range each {
						if err := w.check(); err != nil {
							b.Error(err)
						}
					}
				})
			}
			working.Wait()
			spent[i] += time.Since(began)
		}
	}
	for i, w := range ways {
		b.ReportMetric(float64(rounds*clients*each)/spent[i].Seconds(), w.name+"-runs/s")
	}
	b.ReportMetric(spent[0].Seconds()/spent[1].Seconds(), "ratio")
}

// withSkills lays out a daemon with so many skills, half of them hidden from us.
func withSkills(b *testing.B, count int) *testdaemon.Daemon {
	all := maps.Clone(files)
	all["skilld.yaml"] = fmt.Sprintf("version: 1\nprofiles: {me: {uids: [%d], use: [hello, 'shown-*']}}\n", os.Getuid())
	for i := 1; i < count; i++ {
		name := []string{"shown-", "hidden-"}[i%2] + strconv.Itoa(i)
		all["skills/public/"+name+"/SKILL.md"] = "---\nname: " + name + "\ndescription: One of many.\n---\n"
		all["skills/public/"+name+"/scripts/run.sh"] = "true\n"
	}
	return testdaemon.New(b, all)
}

// BenchmarkManySkills compares large collections with small ones.
func BenchmarkManySkills(b *testing.B) {
	b.Run("start-and-list", func(b *testing.B) {
		var ways []way
		for _, count := range []int{200, 2000} {
			d := withSkills(b, count)
			ways = append(ways, way{fmt.Sprint(count, " skills"), func() ([]byte, error) {
				d.Start()
				list, err := d.Skills(context.Background())
				if err != nil || len(list.Skills) != count/2 {
					return nil, fmt.Errorf("the list is wrong: %w", err)
				}
				return []byte("hello\n"), nil
			}, func() {
				d.Close()
				_ = d.Process.Signal(syscall.SIGTERM)
				d.Wait()
			}})
		}
		compare(b, ways, "200 skills")
	})
	b.Run("paced", func(b *testing.B) {
		var ways []way
		for _, count := range []int{20, 2000} {
			d := withSkills(b, count)
			d.Start()
			ways = append(ways, execute(fmt.Sprint(count, " skills"), d, bash, named))
		}
		compare(b, ways, "20 skills")
	})
}

func mebibytes(b *testing.B, pid int, file, key string) float64 {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, _ := strings.Cut(string(text), "\n"+key+":")
	var kib float64
	if _, scanErr := fmt.Sscan(rest, &kib); err != nil || scanErr != nil {
		b.Fatal(err, scanErr)
	}
	return kib / 1024
}

// BenchmarkMemory measures the daemon, and a warm sandbox's processes.
func BenchmarkMemory(b *testing.B) {
	for b.Loop() {
		d := testdaemon.New(b, files)
		d.Write("skilld.yaml", "version: 1\ncommands: true\n")
		d.Start()
		w := execute("execute", d, bash, named)
		if err := w.check(); err != nil {
			b.Fatal(err)
		}
		w.settle()
		time.Sleep(time.Second)
		b.ReportMetric(mebibytes(b, d.Process.Pid, "status", "VmRSS"), "idle-MiB")
		var warm, all float64
		for _, pid := range d.Descendants() {
			share := mebibytes(b, pid, "smaps_rollup", "Pss")
			if all += share; slices.Contains(d.Sandboxed(), pid) {
				warm += share
			}
		}
		b.ReportMetric(warm, "warm-MiB")
		b.ReportMetric(all-warm, "zygote-and-templates-MiB")
		for _, size := range []string{"128M", "1G"} {
			if _, err := d.Execute(b.Context(), client.Request{Command: "yes | head -c " + size}); err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(mebibytes(b, d.Process.Pid, "status", "VmHWM"), "peak-after-"+size+"-MiB")
		}
	}
}
