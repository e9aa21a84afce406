package gate

import (
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"skilld/sandbox"
)

// workloads are sets of files to write and then read back.
var workloads = map[string]struct{ files, blocks, blockSize int }{
	"large": {1, 256, 1 << 20},
	// As sed and awk do. Direct reads would speed up "large" at this one's cost.
	"large-by-4KiB": {1, 16 << 10, 4 << 10},
	"small":         {2000, 1, 1 << 10},
}

// BenchmarkAgainstBind reports, for each workload, the median over its rounds of
// the time through the gate divided by the time on a bind mount. Each is timed
// inside a new sandbox, on a new folder.
func BenchmarkAgainstBind(b *testing.B) {
	for _, workload := range slices.Sorted(maps.Keys(workloads)) {
		b.Run(workload, func(b *testing.B) {
			figures := map[string][]float64{}
			for b.Loop() {
				measure := func(mount func(*Gate) sandbox.Mount) (t timing) {
					g := newGate(b, "deny rw /**/.env /**/*.pem", "deny w /**/*.key")
					defer os.RemoveAll(g.Source)
					out := job{mount: mount(g), role: "workload", args: []string{"/test", workload}}.run(b)
					_, err := fmt.Sscan(out, &t.write, &t.read)
					must(b, err)
					return t
				}
				bind := measure(func(g *Gate) sandbox.Mount { return sandbox.Mount{Source: g.Source, Target: "/w", Writable: true} })
				gate := measure((*Gate).mount)
				plain := measure(func(g *Gate) sandbox.Mount {
					g.noPassthrough = true
					return g.mount()
				})
				for unit, v := range map[string]float64{
					"bind-ms":                   bind.total() * 1000,
					"gate/bind":                 gate.total() / bind.total(),
					"no-passthrough/bind":       plain.total() / bind.total(),
					"no-passthrough-write/bind": plain.write / bind.write,
					"no-passthrough-read/bind":  plain.read / bind.read,
				} {
					figures[unit] = append(figures[unit], v)
				}
			}
			b.ReportMetric(0, "ns/op")
			for unit, values := range figures {
				slices.Sort(values)
				b.ReportMetric(values[len(values)/2], unit)
			}
		})
	}
}

// timing is in seconds.
type timing struct{ write, read float64 }

func (t timing) total() float64 { return t.write + t.read }

// runWorkload prints a timing.
func runWorkload() {
	w := workloads[os.Args[1]]
	block := make([]byte, w.blockSize)
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	for _, flags := range []int{os.O_WRONLY | os.O_CREATE | os.O_TRUNC, os.O_RDONLY} {
		start := time.Now()
		for i := range w.files {
			f, err := os.OpenFile(fmt.Sprintf("/w/file-%d.txt", i), flags, 0o644)
			check(err)
			for range w.blocks {
				if flags == os.O_RDONLY {
					_, err = io.ReadFull(f, block)
				} else {
					_, err = f.Write(block)
				}
				check(err)
			}
			check(f.Close())
		}
		fmt.Println(time.Since(start).Seconds())
	}
}
