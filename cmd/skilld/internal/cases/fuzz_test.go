package cases

import (
	"os"
	"path"
	"strings"
	"testing"
)

// FuzzLoad checks that a file gives problems or else cases, and that each case
// can be told apart, can fail, and keeps to its workspace.
func FuzzLoad(f *testing.F) {
	f.Add("cases:\n  - name: a\n    script: a.sh\n    args: [007]\n    expect: {exit_code: 0, stdout_contains: hi}\n")
	f.Add("version: 1\r\ncases:\r\n- &a {name: a, script: a, files: {b: {from: cases.yaml}}, expect: {denials: []}}\r\n- {<<: *a, name: b}\r\n")
	f.Add("cases: [{name: a, script: a, limits: {timeout: 1s}, files: {../x: y}, expect: {}}]")
	f.Add("")
	f.Fuzz(func(t *testing.T, file string) {
		skill, err := os.OpenRoot(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		defer skill.Close()
		if err := skill.WriteFile("cases.yaml", []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
		all, problems := load(skill, "cases.yaml")
		if (len(all) == 0) == (len(problems) == 0) {
			t.Fatalf("%d cases, with the problems %v", len(all), problems)
		}
		names := map[string]bool{"": true}
		for _, c := range all {
			if names[c.name] || c.request.Script == "" || c.expect.status == "" && c.expect.exitCode == nil {
				t.Errorf("the case has no name of its own, no script or no check: %+v", c)
			}
			names[c.name] = true
			for _, input := range c.files {
				if !strings.HasPrefix(path.Clean(input.path), "/mnt/user-data/") {
					t.Errorf("%q is outside the workspace", input.path)
				}
			}
		}
	})
}
