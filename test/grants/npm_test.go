package grants

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"skilld/internal/testindex"
)

// npm 12 refuses or skips each of these by default. The test takes the npm beside the node on PATH.
func TestNPMRunsScriptsAndFetchesGitAndURLs(t *testing.T) {
	t.Parallel()
	s, mirror, elsewhere := newSite(t), testindex.NewMirror(t), testindex.NewMirror(t)
	mirror.Publish("npm", testindex.Package{Name: "scripted", Version: "1.0.0", Script: `echo 'module.exports = "built"' >index.js`})
	elsewhere.Publish("npm", testindex.Package{Name: "linked", Version: "1.0.0", Files: map[string]string{"index.js": "module.exports = 'url'"}})
	s.Write("repo/package.json", `{"name": "cloned", "version": "1.0.0", "scripts": {"prepare": "echo 'module.exports = \"git\"' >index.js"}}`)
	commit := exec.Command("sh", "-c", "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a && git update-server-info")
	commit.Dir, commit.Env = filepath.Join(s.Dir, "repo"), append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	if out, err := commit.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	git := httptest.NewServer(http.FileServer(http.Dir(commit.Dir)))
	defer git.Close()

	s.configure(mirror.Config(fmt.Sprintf("allow: [%q, %q]", git.Listener.Addr(), elsewhere.Listener.Addr())))
	s.skill("public/all", map[string]string{
		"package.json":  fmt.Sprintf(`{"dependencies": {"scripted": "*", "cloned": "git+%s/.git", "linked": "%s/npm/linked/-/linked-1.0.0.tgz"}}`, git.URL, elsewhere.URL),
		"scripts/x.cjs": "console.log(require('scripted'), require('cloned'), require('linked'))",
	})
	s.cli(0, "images", "prepare")
	s.wantOutput(s.run("", "all", "x"), "built git url\n")
	t.Log("npm", s.cli(0, "exec", "npm --version"))
}
