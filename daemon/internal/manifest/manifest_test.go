package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func read(t *testing.T, files map[string]string, pip, npm []string) ([]*Manifest, error) {
	dir := t.TempDir()
	if _, given := files["scripts/x.py"]; !given {
		files["scripts/x.py"] = ""
	}
	for name, content := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return Read(dir, "scripts/x.py", pip, npm)
}

func sample() map[string]string {
	return map[string]string{
		"requirements.txt":          "# tools\n-i https://index.test/\na==1 \\\n    --hash=sha256:00\n-r more/base.txt\n-e .\n",
		"more/base.txt":             "b[x] >= 2 ; os_name == 'posix'  # why\n-r ../requirements.txt\n--constraint=pins.txt",
		"more/pins.txt":             "c<3\n",
		"pyproject.toml":            "[project]\ndependencies = [\n  'c',\n]\n[tool.uv]\nindex-url = 'https://index.test/'\n",
		"scripts/x.py":              "#!/usr/bin/env python3\n# /// script\n# dependencies = [\n#   \"d\",\n# ]\n# ///\n# a comment\nimport d\n",
		"package.json":              "{\n\"dependencies\": {\"p\": \"1\", \"q\": \"1\"}, \"scripts\": {\"install\": \"x\"}\n}",
		"scripts/package.json":      `{"dependencies": {"q": "2"}, "devDependencies": {"tsx": "4", "eslint": "9"}}`,
		"scripts/package-lock.json": "{}\n",
	}
}

func TestRead(t *testing.T) {
	found, err := read(t, sample(), []string{"e"}, []string{"@s/r@^3", "p"})
	if err != nil {
		t.Fatal(err)
	}
	for got, want := range map[string]string{
		string(found[0].Files[Requirements]): "a==1 --hash=sha256:00\nb[x] >= 2 ; os_name == 'posix'\nc\nd\ne\n",
		string(found[0].Files[Constraints]):  "c<3\n",
		string(found[1].Files[packageFile]):  `{"dependencies":{"@s/r":"^3","p":"1","q":"2","tsx":"4"}}`,
		string(found[1].Files[lockFile]):     "{}\n",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if !strings.Contains(found[0].Notes[0], `"-i" is ignored`) {
		t.Errorf("the notes are %q", found[0].Notes)
	}
}

func TestPackagesOfAShebang(t *testing.T) {
	found, err := read(t, map[string]string{"scripts/x.py": "#!/usr/bin/env -S uv run --with a,b --with='c[x,y]>1,<3' --with-editable . --script\r\n# --with d"}, nil, nil)
	if err != nil || string(found[0].Files[Requirements]) != "a\nb\nc[x,y]>1,<3\n" {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	clean, _ := read(t, sample(), nil, nil)
	files := sample()
	for name, content := range files {
		files[name] = "\ufeff" + strings.ReplaceAll(content, "\n", "\r\n")
	}
	files["more/pins.txt"] = "\xff\xfec\x00<\x003\x00" // as PowerShell redirects `pip freeze`
	found, err := read(t, files, nil, nil)
	if err != nil || found[0].Hash() != clean[0].Hash() || found[1].Hash() != clean[1].Hash() {
		t.Errorf("the manifests differ (%v)", err)
	}
}

func TestNothingToInstall(t *testing.T) {
	found, err := read(t, map[string]string{
		"requirements.txt": "# none\n", "pyproject.toml": "[tool.ruff]\n", "package.json": `{"type": "module"}`,
		"scripts/x.py": "# /// script\n# dependencies = ['unclosed']\n",
	}, nil, nil)
	if len(found) > 0 || err != nil {
		t.Errorf("got %v and %v", found, err)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range [][3]string{
		{"requirements.txt", "a\n./vendor/b", "requirements.txt:2: \"./vendor/b\" is a local path"},
		{"requirements.txt", "b-1-py3-none-any.whl", "local path"},
		{"requirements.txt", "pip install a", "is not a requirement"},
		{"requirements.txt", "a==1 --index-url=https://index.test", "option other than --hash"},
		{"requirements.txt", "a @ https://index.test/${PIP_INDEX_URL}", "uses a variable"},
		{"requirements.txt", "-r ../../outside.txt", "escapes"},
		{"requirements.txt", "-r absent.txt", "absent.txt: no such file"},
		{"requirements.txt", strings.Repeat("a\n", maxManifest), "larger than the limit"},
		{"requirements.txt/x", "", "not a regular file"},
		{"pyproject.toml", "[project]\ndependencies = [\"a==1\\n-i x\"]", "option other than --hash"},
		{"pyproject.toml", "[project]\ndependencies = 3", "pyproject.toml: line 2"},
		{"pyproject.toml", "a = " + strings.Repeat("[", maxManifest/2), "pyproject.toml"},
		{"pyproject.toml", "[tool.poetry.dependencies]\na = '^1'", "project.dependencies"},
		{"scripts/x.py", "# /// script\n# dependencies = [\n# ///\n", "scripts/x.py: in the script block"},
		{"pyproject.toml", "[project]\nname =\u00a0'a'", "line 2 is not valid TOML; replace its no-break spaces"},
		{"package.json", "{\n\"name\": \"a\",\n}", "package.json: line 3: not valid JSON"},
		{"package.json", `{"dependencies": ["a"]}`, "cannot be a JSON array"},
		{"package.json", `{"dependencies": {"a": "file:../a"}}`, "local path"},
		{"package.json", `{"dependencies": {"../a": "1"}}`, "not a package's name"},
	} {
		if _, err := read(t, map[string]string{c[0]: c[1]}, nil, nil); err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), os.TempDir()) {
			t.Errorf("%s with %.60q: got %v, want %q", c[0], c[1], err, c[2])
		}
	}
}
