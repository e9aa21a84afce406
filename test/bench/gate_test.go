package bench

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"skilld/internal/testdaemon"
)

// searchScript fails unless both programs saw the files as they are.
const searchScript = `set -e
cd "checkout-$(cat size)"
test "$(git status --porcelain)" = " M src/0/0/0.txt"
test "$(grep -r needle .)" = ./src/0/0/0.txt:needle
echo hello
`

// BenchmarkGate compares runs under a rule that takes the gate with the same
// runs under no rule.
func BenchmarkGate(b *testing.B) {
	daemons := map[string]*testdaemon.Daemon{}
	for name, config := range map[string]string{
		"no rule":       "",
		"deny /**/.env": `permissions: [{operations: [read, write], paths: ["/**/.env"], mode: deny}]`,
	} {
		all := maps.Clone(files)
		all["skilld.yaml"] = "version: 1\n" + config
		all["skills/public/hello/scripts/search.sh"] = searchScript
		daemons[name] = testdaemon.Start(b, all)
	}
	both := func(b *testing.B, s script) {
		var ways []way
		for _, name := range []string{"no rule", "deny /**/.env"} {
			ways = append(ways, execute(name, daemons[name], s, named))
		}
		compare(b, ways, "no rule")
	}
	b.Run("line", func(b *testing.B) { both(b, bash) })
	for _, size := range []int{2_000, 20_000} {
		b.Run(fmt.Sprint("search-", size), func(b *testing.B) {
			for _, d := range daemons {
				const workspace = "state/workspaces/named/default/w/user-data/workspace"
				d.Write(workspace+"/size", fmt.Sprint(size))
				checkout(b, filepath.Join(d.Dir, workspace, fmt.Sprint("checkout-", size)), size)
			}
			both(b, script{"bash", "search.sh"})
		})
	}
}

// checkout makes a packed repository of n files of 2 KiB, twenty to a folder,
// and then changes one.
func checkout(b *testing.B, dir string, n int) {
	write := func(i int, text string) {
		path := filepath.Join(dir, fmt.Sprint("src/", i/200, "/", i/20, "/", i, ".txt"))
		_ = os.MkdirAll(filepath.Dir(path), 0o755) // the next step says if it failed
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			b.Fatal(err)
		}
	}
	for i := range n {
		write(i, strings.Repeat(fmt.Sprintf("a line of the file number %05d\n", i), 64))
	}
	git := exec.Command("sh", "-ec", "git init -q; git add .; git -c gc.auto=0 -c user.name=a -c user.email=a@example.com commit -qm a; git gc -q")
	git.Dir = dir
	if out, err := git.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	write(0, "needle\n")
}
