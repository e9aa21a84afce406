package python

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"skilld/client"
	"skilld/internal/testdaemon"
)

// site is a daemon's folder with the skill "s".
type site struct {
	*testdaemon.Daemon
	t *testing.T
}

// newSite takes the files of the skill's scripts folder.
func newSite(t *testing.T, config string, scripts map[string]string) *site {
	s := &site{testdaemon.New(t, map[string]string{"skilld.yaml": "log_level: debug\n" + config}), t}
	s.skill("s", scripts)
	return s
}

func (s *site) skill(name string, scripts map[string]string) {
	s.Write("skills/public/"+name+"/SKILL.md", testdaemon.SkillFile(name))
	for file, content := range scripts {
		s.Write("skills/public/"+name+"/scripts/"+file, content)
	}
}

func (s *site) run(request client.Request) *client.Result {
	s.t.Helper()
	if request.Command == "" && request.Skill == "" {
		request.Skill = "s"
	}
	result, err := s.Execute(s.t.Context(), request)
	if err != nil {
		s.t.Fatalf("%+v: %v\n%s", request, err, s.Log())
	}
	return result
}

// output returns all that a run prints.
func (s *site) output(request client.Request) string {
	s.t.Helper()
	result := s.run(request)
	return strings.TrimSpace(result.Stdout + result.Stderr)
}

func (s *site) want(request client.Request, output string) {
	s.t.Helper()
	if got := s.output(request); got != output {
		s.t.Errorf("%s%s printed %q, want %q", request.Script, request.Command, got, output)
	}
}

// editInPlace changes one of the skill's scripts, but not its inode, size or date.
func (s *site) editInPlace(name, old, replacement string) {
	s.t.Helper()
	path := filepath.Join(s.Dir, "skills/public/s/scripts", name)
	before, err := os.Stat(path)
	content, _ := os.ReadFile(path)
	if err != nil || len(old) != len(replacement) || !strings.Contains(string(content), old) {
		s.t.Fatalf("cannot replace %q in %s: %v", old, name, err)
	}
	s.Write("skills/public/s/scripts/"+name, strings.Replace(string(content), old, replacement, 1))
	if err := os.Chtimes(path, before.ModTime(), before.ModTime()); err != nil {
		s.t.Fatal(err)
	}
}
