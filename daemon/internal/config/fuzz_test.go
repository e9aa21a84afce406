package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzLoad checks that each problem names the file, and that the way a file was
// saved changes neither the verdict nor the settings.
func FuzzLoad(f *testing.F) {
	f.Add("version: 1\nlimits: {timeout: 5s, memory: 1GiB, cpus: 0.5}\nsources: [{name: a, path: b}]\n")
	f.Add("permissions:\n  - &r {operations: [read], paths: [\"/**/.env\"], mode: deny}\nskills:\n  a: {permissions: [*r], network: {allow: [example.com]}}\n")
	f.Add("profiles:\n  a: {uids: [1], use: [\"x*\"], commands: true}\nscan: warn\n")
	f.Add("limit: 1\nmounts: [{host_path: 1}]\n---\n[")
	f.Fuzz(func(t *testing.T, content string) {
		if strings.Contains(content, "_file") { // it would read a file of the host
			return
		}
		file := filepath.Join(t.TempDir(), "skilld.yaml")
		settings := func(content string) (hashes string) {
			if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			c, err := Load(file)
			if err != nil {
				for line := range strings.Lines(err.Error()) {
					if !strings.HasPrefix(line, file+":") {
						t.Errorf("a problem does not name the file: %q", line)
					}
				}
				return "refused"
			}
			for _, profile := range c.Profiles() {
				hashes += c.Resolve(profile, "a", "public/a").Hash()
			}
			return hashes + c.Resolve(DefaultProfile, "a", "public/a").Hash()
		}
		clean := settings(content)
		if !utf8.ValidString(content) || strings.ContainsAny(content, "\r\ufeff") || len(content) > MaxFileSize/4 {
			return
		}
		if saved := settings("\ufeff" + strings.ReplaceAll(content, "\n", "\r\n")); saved != clean {
			t.Errorf("with CRLF and a byte order mark: %s, without: %s", saved, clean)
		}
	})
}
