package manifest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzRead checks that an installer is given packages and nothing else.
func FuzzRead(f *testing.F) {
	names := []string{Requirements, "pyproject.toml", "x.py", packageFile}
	f.Add(uint8(0), "--index-url https://example.com\r\na[b]>=1 \\\n --hash=sha256:00 # c\n-r requirements.txt\n")
	f.Add(uint8(1), "[project]\ndependencies = [\"a; python_version>'3'\"]\n")
	f.Add(uint8(2), "# /// script\n# dependencies = [\"a\\n-i x\"]\n# ///\n")
	f.Add(uint8(3), `{"dependencies": {"@a/b": "^1"}, "devDependencies": {"tsx": "4"}, "scripts": {"install": "x"}}`)
	f.Fuzz(func(t *testing.T, kind uint8, content string) {
		dir := t.TempDir()
		files := map[string]string{"x.py": ""}
		files[names[int(kind)%len(names)]] = content
		for name, data := range files {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(data), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		found, err := Read(dir, "x.py", nil, nil)
		if err != nil && strings.Contains(err.Error(), dir) {
			t.Errorf("the error names a host path: %v", err)
		}
		for _, m := range found {
			for _, word := range strings.Fields(string(m.Files[Requirements]) + string(m.Files[Constraints])) {
				if word[0] == '-' && !strings.HasPrefix(word, "--hash") || strings.Contains(word, "${") {
					t.Errorf("pip is given %q", word)
				}
			}
			if m.Installer != NPM {
				continue
			}
			var keys map[string]any
			if err := json.Unmarshal(m.Files[packageFile], &keys); err != nil {
				t.Fatal(err)
			}
			for key := range keys {
				if key != "dependencies" && key != "optionalDependencies" && key != "overrides" {
					t.Errorf("npm is given %q", key)
				}
			}
		}
	})
}
