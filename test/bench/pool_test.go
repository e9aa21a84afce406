package bench

import (
	"fmt"
	"maps"
	"testing"

	"skilld/client"
	"skilld/internal/testdaemon"
)

// BenchmarkPool runs skills with different limits in turn, and compares that with one skill.
func BenchmarkPool(b *testing.B) {
	for _, count := range []int{20, 200} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			all := maps.Clone(files)
			all["skilld.yaml"] = "version: 1\nskills:\n"
			for i := range count {
				name := fmt.Sprint("skill-", i)
				all["skills/public/"+name+"/SKILL.md"] = testdaemon.SkillFile(name)
				all["skills/public/"+name+"/scripts/hello.sh"] = "echo hello\n"
				all["skilld.yaml"] += fmt.Sprintf("  %s: {limits: {memory: %dMiB, cpus: %g, pids: %d, timeout: %ds}}\n", name, 200+8*i, 0.5+float64(i%4)/2, 100+i, 30+i)
			}
			inTurn := func(name string, skills int) way {
				d, next := testdaemon.Start(b, all), 0
				return viaDaemon(name, d, func() client.Request {
					next++
					return client.Request{Skill: fmt.Sprint("skill-", next%skills), Script: bash.name, Workspace: named()}
				})
			}
			compare(b, []way{inTurn("one skill", 1), inTurn("all in turn", count)}, "one skill")
		})
	}
}
