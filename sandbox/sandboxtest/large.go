package sandboxtest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// runInLargeFolder runs tests with 100,000 files in /work, as `npm install` leaves
// it. They share the folder, as the runs in a workspace do.
func runInLargeFolder(t *testing.T, target Target, tests []test) {
	const tree = "node_modules"
	maker := newFixture(t, target)
	for i := range 100_000 {
		dir := filepath.Join(maker.work, tree, fmt.Sprint(i/100))
		if i%100 == 0 {
			maker.check(os.MkdirAll(dir, 0o700))
		}
		maker.check(os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), nil, 0o600))
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			f := newFixture(t, target)
			f.work, f.spec.Mounts[0].Source = maker.work, maker.work
			left, err := os.ReadDir(f.work)
			f.check(err)
			for _, entry := range left {
				if entry.Name() != tree {
					f.check(os.RemoveAll(filepath.Join(f.work, entry.Name())))
				}
			}
			test.run(f)
		})
	}
}
