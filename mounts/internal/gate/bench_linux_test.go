package gate

import (
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"skilld/sandbox"
)

// BenchmarkAgainstBind reports, for each workload, the median over its rounds of
// the time through the gate divided by the time on a bind mount. Each is timed
// inside a new sandbox, on a new folder.
func BenchmarkAgainstBind(b *testing.B) {
	for _, workload := range []string{"large", "small"} {
		b.Run(workload, func(b *testing.B) {
			figures := map[string][]float64{}
			for b.Loop() {
				measure := func(mount func(*Gate) sandbox.Mount) float64 {
					g := newGate(b, "deny rw /**/.env /**/*.pem", "deny w /**/*.key")
					defer os.RemoveAll(g.Source)
					out := job{mount: mount(g), role: "workload", args: []string{"/test", workload}}.run(b)
					seconds, err := strconv.ParseFloat(strings.TrimSpace(out), 64)
					must(b, err)
					return seconds
				}
				bind := measure(func(g *Gate) sandbox.Mount { return sandbox.Mount{Source: g.Source, Target: "/w", Writable: true} })
				gate := measure((*Gate).mount)
				plain := measure(func(g *Gate) sandbox.Mount {
					g.noPassthrough = true
					return g.mount()
				})
				for unit, v := range map[string]float64{"bind-ms": bind * 1000, "gate/bind": gate / bind, "no-passthrough/bind": plain / bind} {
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

// runWorkload writes and reads back one file of 256 MiB, or 2,000 of 1 KiB.
func runWorkload() {
	files, blocks, block := 1, 256, make([]byte, 1<<20)
	if os.Args[1] == "small" {
		files, blocks, block = 2000, 1, block[:1024]
	}
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	start := time.Now()
	for _, flags := range []int{os.O_WRONLY | os.O_CREATE | os.O_TRUNC, os.O_RDONLY} {
		for i := range files {
			f, err := os.OpenFile(fmt.Sprintf("/w/file-%d.txt", i), flags, 0o644)
			check(err)
			for range blocks {
				if flags == os.O_RDONLY {
					_, err = io.ReadFull(f, block)
				} else {
					_, err = f.Write(block)
				}
				check(err)
			}
			check(f.Close())
		}
	}
	fmt.Println(time.Since(start).Seconds())
}
