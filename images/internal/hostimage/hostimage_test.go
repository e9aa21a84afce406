package hostimage

import (
	"encoding/binary"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"skilld/internal/refusal"
	"skilld/internal/subpath"
	"skilld/internal/testfault"
	"skilld/sandbox"
)

// files describes a host: "-> target" is a symlink, "ELF loader" a program, and
// all else a file's text. No file with the text "secret" may be in an image.
type files map[string]string

const (
	binaryFile = "ELF /lib/ld.so"
	secret     = "secret"
	home       = "/home/u"
)

func debian() files {
	return files{
		"/bin": "-> usr/bin", "/lib": "-> usr/lib", "/usr/lib/ld.so": "loader",
		"/usr/bin/bash": binaryFile, "/usr/bin/python3": "-> python3.11", "/usr/bin/python3.11": binaryFile,
		"/etc/shadow": secret, "/etc/passwd": secret, home + "/.ssh/id": secret, home + "/.local/share/keyring": secret,
		home + "/.local/lib/token": secret, home + "/.local/bin/token": secret,
	}
}

func python(prefix string) files {
	return files{
		prefix + "/bin/python3": "-> python3.12", prefix + "/bin/python3.12": binaryFile,
		prefix + "/lib/python3.12/os.py": "os", prefix + "/pip.conf": secret,
	}
}

func node(prefix string) files {
	return files{
		prefix + "/bin/node": binaryFile, prefix + "/lib/node_modules/npm/index.js": "npm",
		prefix + "/etc/npmrc": secret, prefix + "/lib/node_modules/npm/npmrc": secret,
	}
}

// program returns an ELF file that has nothing but the name of its loader.
func program(loader string) []byte {
	data := make([]byte, 120)
	copy(data, "\x7fELF\x02\x01\x01")
	for offset, value := range map[int]uint16{20: 1, 32: 64, 54: 56, 56: 1, 64: 3, 72: 120, 96: uint16(len(loader))} {
		binary.LittleEndian.PutUint16(data[offset:], value)
	}
	return append(data, loader...)
}

type fakeHost struct {
	t     *testing.T
	root  string
	all   files
	image *Image
}

func newHost(t *testing.T, sets ...files) *fakeHost {
	h := &fakeHost{t: t, root: t.TempDir(), all: files{}}
	for _, set := range sets {
		maps.Copy(h.all, set)
	}
	for name, text := range h.all {
		h.check(os.MkdirAll(filepath.Dir(h.root+name), 0o755))
		if target, ok := strings.CutPrefix(text, "-> "); ok {
			h.check(os.Symlink(target, h.root+name))
		} else if loader, ok := strings.CutPrefix(text, "ELF "); ok {
			h.check(os.WriteFile(h.root+name, program(loader), 0o755))
		} else {
			h.check(os.WriteFile(h.root+name, []byte(text), 0o644))
		}
	}
	// The same modes under every umask.
	h.check(filepath.WalkDir(h.root, func(name string, entry fs.DirEntry, err error) error {
		switch text := h.all[strings.TrimPrefix(name, h.root)]; {
		case err != nil || entry.Type() == fs.ModeSymlink:
			return err
		case entry.IsDir() || strings.HasPrefix(text, "ELF") || strings.HasPrefix(text, "#!"):
			return os.Chmod(name, 0o755)
		}
		return os.Chmod(name, 0o644)
	}))
	return h
}

func (h *fakeHost) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// build makes the image and checks what must hold for every one.
func (h *fakeHost) build(env map[string]string, hidden ...string) {
	h.t.Helper()
	getenv := func(key string) string {
		if key == "HOME" && env[key] == "" {
			return home
		}
		return env[key]
	}
	var err error
	h.image, err = Build(Host{Root: h.root, Getenv: getenv, OtherUser: true, Hidden: hidden})
	h.check(err)
	for name, text := range h.all {
		if _, got := h.open(name); text == secret && got == secret {
			h.t.Errorf("%s is exposed", name)
		}
	}
	for i, entry := range h.image.Entries {
		for _, above := range h.image.Entries[:i] {
			if above.Source != "" && subpath.Within(entry.Path, above.Path) && (entry.Source != "" || entry.Link != "" || entry.Data != nil) {
				h.t.Errorf("%s cannot be made inside the mount at %s", entry.Path, above.Path)
			}
		}
		name := strings.TrimPrefix(entry.Source, h.root)
		if resolved, _ := newTree(h.root, true).resolve(name); resolved != name {
			h.t.Errorf("the source %s has a symlink in it", name)
		}
	}
}

// open follows a path as the sandbox would, and returns its end and the content.
func (h *fakeHost) open(name string) (string, string) {
	at, data := "/", []byte(nil)
	for steps := 0; name != "" && steps < 200; steps++ {
		var part string
		part, name, _ = strings.Cut(name, "/")
		next := path.Join(at, part)
		var entry sandbox.Entry
		for _, e := range h.image.Entries {
			if subpath.Within(next, e.Path) {
				entry = e
			}
		}
		link := entry.Link
		if data = entry.Data; entry.Source != "" {
			source := entry.Source + strings.TrimPrefix(next, entry.Path)
			link, _ = os.Readlink(source)
			data, _ = os.ReadFile(source)
		}
		switch {
		case link == "":
			at = next
		case path.IsAbs(link):
			at, name = "/", link+"/"+name
		default:
			name = link + "/" + name
		}
	}
	return at, string(data)
}

// which returns what a name on the image's PATH leads to.
func (h *fakeHost) which(name string) string {
	for dir := range strings.SplitSeq(strings.TrimPrefix(h.image.Env[0], "PATH="), ":") {
		if end, data := h.open(dir + "/" + name); data != "" {
			return end
		}
	}
	return ""
}

func (h *fakeHost) shows(names ...string) {
	h.t.Helper()
	for _, name := range names {
		if _, data := h.open(name); data == "" {
			h.t.Errorf("%s is missing", name)
		}
	}
}

func TestLayouts(t *testing.T) {
	for name, test := range map[string]struct {
		files files
		want  []string
	}{
		"Debian": {files{
			"/bin": "-> usr/bin", "/usr/bin/bash": binaryFile, "/usr/bin/awk": "-> /etc/alternatives/awk",
			"/etc/alternatives/awk": "-> /usr/bin/mawk", "/usr/bin/mawk": binaryFile, "/etc/ld.so.cache": "cache",
			"/usr/lib/ssl/cert.pem": "-> /etc/ssl/certs/ca-certificates.crt", "/etc/ssl/certs/ca-certificates.crt": "CAs",
			"/etc/ssl/certs/server.pem": secret, "/etc/ssl/private/key": secret, "/usr/lib/ssl/private": "-> /etc/ssl/private",
			"/etc/java-17/security/java.security": "x", "/etc/java-17/management/jmxremote.password": secret,
			"/etc/os-release": "-> ../usr/lib/os-release", "/usr/lib/os-release": "x", "/etc/pip.conf": secret,
		}, []string{"/bin/awk", "/etc/ld.so.cache", "/usr/lib/ssl/cert.pem", "/etc/java-17/security/java.security", "/etc/os-release"}},
		"Fedora": {files{
			"/bin": "-> usr/bin", "/lib64": "-> usr/lib64", "/usr/lib64/ld.so": "x", "/usr/bin/bash": binaryFile,
			"/etc/ssl/certs": "-> ../pki/tls/certs", "/etc/pki/tls/certs/ca-bundle.crt": "-> /etc/pki/ca-trust/extracted/pem/tls.pem",
			"/etc/pki/tls/cert.pem": "-> /etc/pki/ca-trust/extracted/pem/tls.pem", "/etc/pki/ca-trust/extracted/pem/tls.pem": "CAs",
			"/etc/pki/tls/private/key": secret, "/etc/pki/tls/openssl.cnf": "x", "/etc/crypto-policies/back-ends/openssl.config": "x",
		}, []string{"/lib64/ld.so", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf", "/etc/crypto-policies/back-ends/openssl.config"}},
		"Arch": {files{
			"/bin": "-> usr/bin", "/lib64": "-> usr/lib", "/usr/sbin": "-> bin", "/usr/lib/ld.so": "x", "/usr/bin/bash": binaryFile,
			"/etc/ssl/cert.pem": "-> ../ca-certificates/extracted/tls.pem", "/etc/ca-certificates/extracted/tls.pem": "CAs",
		}, []string{"/lib64/ld.so", "/etc/ssl/cert.pem"}},
		"Alpine": {files{
			"/bin/bash": binaryFile, "/lib/ld-musl.so": "x", "/sbin/apk": binaryFile, "/usr/bin/env": "-> /bin/bash",
			"/etc/ld-musl-x86_64.path": "x", "/etc/ssl/cert.pem": "-> certs/ca-certificates.crt", "/etc/ssl/certs/ca-certificates.crt": "CAs",
		}, []string{"/lib/ld-musl.so", "/usr/bin/env", "/etc/ld-musl-x86_64.path", "/etc/ssl/cert.pem"}},
		"local data": {files{
			"/bin/bash": binaryFile, "/usr/src/app/.env": secret, "/usr/etc/npmrc": secret, "/usr/local/etc/db.conf": secret,
			"/usr/local/var/db": secret, "/usr/local/src/x": secret, "/usr/local/backup/x": secret, "/usr/local/notes": secret,
			"/usr/local/pgsql/bin/psql": binaryFile, "/usr/local/pgsql/data/x": secret, "/usr/local/share/x": "x",
			"/usr/local/go/bin/go": binaryFile, "/usr/local/go/src/fmt/print.go": "x",
		}, []string{"/usr/local/pgsql/bin/psql", "/usr/local/share/x", "/usr/local/go/src/fmt/print.go"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, test.files)
			h.build(nil)
			h.shows(append(test.want, "/bin/bash", "/etc/passwd", "/etc/hosts")...)
			if h.which("bash") == "" {
				t.Error("no bash on PATH")
			}
			_, zone := h.open("/etc/localtime")
			if _, err := time.LoadLocationFromTZData("", []byte(zone)); err != nil {
				t.Errorf("/etc/localtime: %v", err)
			}
		})
	}
}

func TestInstallations(t *testing.T) {
	const (
		pyenv  = home + "/.pyenv"
		asdf   = home + "/.asdf"
		mise   = home + "/.local/share/mise"
		conda  = home + "/miniconda3"
		uv     = home + "/.local/share/uv/python"
		nvm    = home + "/.nvm/versions/node"
		system = "/usr/bin/python3.11"
		exe    = "/bin/python3.12"
	)
	pyenvWith := func(version string) []files {
		return []files{python(pyenv + "/versions/3.12.9"), python(pyenv + "/versions/3.12.10"), python(pyenv + "/versions/3.9.1"),
			{pyenv + "/shims/python3": "#!/bin/bash", pyenv + "/version": version, "/.python-version": "3.9.1"}}
	}
	condaFiles := []files{python(conda), python(conda + "/envs/a"), {
		conda + "/conda-meta/history": secret, conda + "/.condarc": secret, conda + "/pkgs/urls.txt": secret, conda + "/envs/b/lib/x": secret,
	}}
	for name, test := range map[string]struct {
		files         []files
		path          string
		env           map[string]string
		program, want string
		passedOver    string
	}{
		"system":          {want: system},
		"beside python 2": {files: []files{{"/usr/bin/python": binaryFile}}, want: system},
		"opt":             {files: []files{python("/opt/py")}, path: "/opt/py/bin", want: "/opt/py" + exe},
		"usr local":       {files: []files{python("/usr/local")}, want: "/usr/local" + exe},
		"in a covered area": {files: []files{python("/usr/local/src/py"), {"/usr/local/src/x": secret, "/usr/etc/x": secret}},
			path: "/usr/local/src/py/bin", want: "/usr/local/src/py" + exe},
		"pyenv":            {files: pyenvWith("3.12.9\n"), path: pyenv + "/shims", want: pyenv + "/versions/3.12.9" + exe},
		"pyenv, BOM, CRLF": {files: pyenvWith("\ufeff2.7.1\r\n# x\r\n3.12.9\r\n"), path: pyenv + "/shims", want: pyenv + "/versions/3.12.9" + exe},
		"pyenv, UTF-16":    {files: pyenvWith("\xff\xfe3\x00.\x009\x00"), path: pyenv + "/shims", want: pyenv + "/versions/3.9.1" + exe},
		"pyenv prefix":     {files: pyenvWith("3.12"), path: pyenv + "/shims", want: pyenv + "/versions/3.12.10" + exe},
		"pyenv variable": {files: pyenvWith("3.12"), path: pyenv + "/shims", env: map[string]string{"PYENV_VERSION": "2.7:3.9.1"},
			want: pyenv + "/versions/3.9.1" + exe},
		"pyenv system":  {files: pyenvWith("system"), path: pyenv + "/shims", want: system, passedOver: "the system's"},
		"pyenv missing": {files: pyenvWith("3.4"), path: pyenv + "/shims", want: system, passedOver: "version 3.4"},
		"asdf": {files: []files{node(asdf + "/installs/nodejs/22.1.0"), {asdf + "/shims/node": "#!", home + "/.tool-versions": "ruby 3\nnodejs 22.1.0\n"}},
			path: asdf + "/shims", program: "node", want: asdf + "/installs/nodejs/22.1.0/bin/node"},
		"mise": {files: []files{python(mise + "/installs/python/3.12.1"), {mise + "/shims/python3": "-> /usr/bin/bash",
			home + "/.config/mise/config.toml": "[tools]\npython = [\"3.12\"]\n"}}, path: mise + "/shims", want: mise + "/installs/python/3.12.1" + exe},
		"conda":     {files: condaFiles, path: conda + "/bin", want: conda + exe},
		"conda env": {files: condaFiles, path: conda + "/envs/a/bin", want: conda + "/envs/a" + exe},
		"uv": {files: []files{python(uv + "/3.12.1"), {uv + "/3.12": "-> 3.12.1", home + "/.local/bin/python3": "-> " + uv + "/3.12" + exe}},
			path: home + "/.local/bin", want: uv + "/3.12.1" + exe},
		"straight in .local": {files: []files{python(home + "/.local")}, path: home + "/.local/bin", want: home + "/.local" + exe},
		"straight in home":   {files: []files{node(home), {home + "/bin/x": secret}}, path: home + "/bin", program: "node", want: home + "/bin/node"},
		"nvm":                {files: []files{node(nvm + "/v9.0.0"), node(nvm + "/v22.0.0")}, path: nvm + "/v9.0.0/bin", program: "node", want: nvm + "/v9.0.0/bin/node"},
		"nvm, not on PATH":   {files: []files{node(nvm + "/v9.0.0"), node(nvm + "/v22.0.0")}, program: "node", want: nvm + "/v22.0.0/bin/node"},
		"bun":                {files: []files{{home + "/.bun/bin/bun": binaryFile, home + "/.bun/install/cache/x": secret}}, program: "bun", want: home + "/.bun/bin/bun"},
		"relative PATH":      {files: []files{python("/x")}, path: "x/bin:.", want: system},
		"wrapper":            {files: []files{{"/opt/w/bin/python3": "#!/bin/sh\nexec something else entirely"}}, path: "/opt/w/bin", want: system, passedOver: "wrapper"},
		"foreign loader": {files: []files{python("/nix/py"), {"/nix/py" + exe: "ELF /nix/glibc/ld.so", "/nix/glibc/ld.so": "x"}},
			path: "/nix/py/bin", want: system, passedOver: "loader"},
		"no library": {files: []files{{"/opt/p/bin/python3": binaryFile}}, path: "/opt/p/bin", want: system, passedOver: "standard library"},
		"in /tmp":    {files: []files{python("/tmp/py")}, path: "/tmp/py/bin", want: system, passedOver: "of its own"},
		"link loop":  {files: []files{{"/opt/p/bin/python3": "-> python3"}}, path: "/opt/p/bin", want: system},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, append([]files{debian()}, test.files...)...)
			env := map[string]string{"PATH": test.path}
			maps.Copy(env, test.env)
			h.build(env)
			names := []string{"python3", "python"}
			if test.program != "" {
				names = []string{test.program}
			}
			for _, name := range names {
				if got := h.which(name); got != test.want {
					t.Errorf("%s is %q, want %q: %+v", name, got, test.want, h.image.Programs)
				}
			}
			if prefix, ok := strings.CutSuffix(test.want, exe); ok {
				h.shows(prefix + "/lib/python3.12/os.py")
			}
			reasons := strings.Join(h.image.Programs[0].PassedOver, "\n")
			if !strings.Contains(reasons, test.passedOver) || (reasons == "") != (test.passedOver == "") {
				t.Errorf("passed over %q, want %q", reasons, test.passedOver)
			}
		})
	}
}

func TestPathHasTheHostsFoldersThatAreShown(t *testing.T) {
	h := newHost(t, debian(), files{
		"/usr/local/go": "-> go1.26", "/usr/local/go1.26/bin/go": binaryFile, "/usr/bin/go": binaryFile, "/usr/games/bash": binaryFile,
		"/usr/local/src/bin/x": secret, "/usr/lib/hidden/x": secret, "/opt/tool/bin/x": secret,
	})
	h.build(map[string]string{
		"PATH": home + "/.local/bin:/usr/local/go/bin:.::/usr/local/src/bin:/usr/lib/hidden:/bin:/opt/tool/bin:/usr/games/:/usr/bin:/usr/gone",
	}, "/usr/lib/hidden")
	if want := "PATH=" + linkDir + ":/usr/local/go1.26/bin:" + systemPath + ":/usr/games"; h.image.Env[0] != want {
		t.Errorf("got %s, want %s", h.image.Env[0], want)
	}
}

func TestVirtualenv(t *testing.T) {
	const venv = home + "/it's here"
	for name, interpreter := range map[string]string{"linked": "-> /opt/current/bin/python3", "copied": binaryFile} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, debian(), python("/opt/py"), files{
				"/opt/current": "-> py", venv + "/pyvenv.cfg": "home = /opt/current/bin\r\n", venv + "/bin/python3": interpreter,
				venv + "/lib/python3.12/site-packages/x.py": "x", venv + "/.env": secret, venv + "/pip.conf": secret,
				// A script that can write the virtualenv must not widen the next run's image.
				venv + "/share": "-> ../.ssh",
			})
			h.build(map[string]string{"PATH": venv + "/bin"})
			h.shows(venv+"/bin/python3", venv+"/pyvenv.cfg", venv+"/lib/python3.12/site-packages/x.py", "/opt/current/lib/python3.12/os.py")
			if _, text := h.open(venv + "/share/id"); text != "" {
				t.Error("a symlink in the virtualenv was followed")
			}
			if _, text := h.open(h.which("python")); !strings.Contains(text, `exec '/home/u/it'\''s here/bin/python3' "$@"`) {
				t.Errorf("python is %q", text)
			}
		})
	}
}

func TestUnreadableInstallationIsPassedOver(t *testing.T) {
	for _, closed := range []string{"/bin", "/bin/python3.12", "/lib", "/lib/python3.12", "/lib/python3.12/os.py"} {
		h := newHost(t, debian(), python("/opt/py"))
		h.check(os.Chmod(h.root+"/opt/py"+closed, 0o700))
		h.build(map[string]string{"PATH": "/opt/py/bin"})
		if found := h.image.Programs[0]; found.Path != "/usr/bin/python3" || len(found.PassedOver) != 1 {
			t.Errorf("with %s closed: %+v", closed, found)
		}
		if slices.ContainsFunc(h.image.Entries, func(e sandbox.Entry) bool { return subpath.Within(e.Path, "/opt") }) {
			t.Errorf("with %s closed, a part of the installation is left", closed)
		}
	}
}

func TestHiddenPaths(t *testing.T) {
	h := newHost(t, debian(), python("/opt/py"), node("/srv/state/node"), files{
		"/usr/share/skills/a/SKILL.md": secret, "/usr/share/skills-extra/a": "x", "/skills": "-> usr/share/skills",
		"/usr/lib/token": secret, "/etc/fonts/token": secret, "/etc/services": secret, "/opt/py/lib/state/x": secret,
		"/usr/share/me/.ssh/id": secret,
	})
	hidden := []string{"/skills", "/usr/lib/token", "/etc/fonts/token", "/etc/services", "/opt/py/lib/state", "/srv/state", "/missing", ""}
	h.build(map[string]string{"PATH": "/opt/py/bin:/srv/state/node/bin", "HOME": "/usr/share/me"}, hidden...)
	h.shows("/usr/share/skills-extra/a", "/opt/py/bin/python3")
	if found := h.image.Programs[1]; found.Path != "" || len(found.PassedOver) != 1 {
		t.Errorf("node in a hidden folder: %+v", found)
	}

	_, err := Build(Host{Root: h.root, Getenv: os.Getenv, Hidden: []string{"/"}})
	if class, _ := refusal.Of(err); class != refusal.Invalid {
		t.Errorf("hiding / gave %v", err)
	}
}

func TestFewDescriptorsMakeNoPartialImage(t *testing.T) {
	h := newHost(t, debian(), files{"/etc/ld.so.conf": "include"})
	host := Host{Root: h.root, Getenv: func(string) string { return "" }, OtherUser: true}
	whole, err := Build(host)
	h.check(err)
	testfault.UntilEnough(t, func() (err error) { h.image, err = Build(host); return err }, func() {
		if h.image != nil && !reflect.DeepEqual(h.image, whole) {
			t.Errorf("got %+v, want %+v", h.image, whole)
		}
	})
}
