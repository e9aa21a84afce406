package grants

import (
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"skilld/internal/gitconfig"
	"skilld/internal/refusal"
	"skilld/sandbox"
)

// A request may not set what makes a loader, shell or interpreter run other
// code than the script, nor whom its connections go to and trust, nor what
// skilld sets itself.
var (
	reservedVariables = []string{
		"PATH", "HOME", "SKILL_DIR", "CLAUDE_SKILL_DIR", "CLAUDE_PLUGIN_ROOT", "TMPDIR",
		"ENV", "IFS", "PS4", "SHELLOPTS", "BASHOPTS", "CDPATH", "GLOBIGNORE", "ZDOTDIR", "SHELL",
		"GCONV_PATH", "GLIBC_TUNABLES", "LOCPATH", "NLSPATH", "HOSTALIASES",
		"ESBUILD_BINARY_PATH", "R_PROFILE", "R_PROFILE_USER", "R_ENVIRON", "R_ENVIRON_USER", "R_LIBS", "R_LIBS_USER", "R_LIBS_SITE", "R_HOME",
		"SSL_CERT_FILE", "SSL_CERT_DIR", "SSLKEYLOGFILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "NETRC",
		"DOTNET_STARTUP_HOOKS", "PSModulePath", "AWKPATH", "AWKLIBPATH", "TCLLIBPATH", "MAKEFILES", "MAKEFLAGS", "GOFLAGS",
		"GIT_DIR", "GIT_COMMON_DIR", "GIT_SEQUENCE_EDITOR", "SSH_ASKPASS", "LESSOPEN", "MPLBACKEND",
		"JAVA_HOME", "FPATH", "R_DEFAULT_PACKAGES", "MATPLOTLIBRC", "GIT_WORK_TREE",
		"CLASSPATH", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "PHPRC", "PHP_INI_SCAN_DIR",
		"VIRTUAL_ENV", "__PYVENV_LAUNCHER__", "BROWSER", "EDITOR", "VISUAL", "PAGER", "TAR_OPTIONS", "CURL_HOME", "WGETRC",
		"GIT_EXEC_PATH", "GIT_EXTERNAL_DIFF", "GIT_ASKPASS", "GIT_EDITOR", "GIT_PAGER", "GIT_PROXY_COMMAND", "GIT_TEMPLATE_DIR",
	}
	reservedPrefixes = []string{
		"LD_", "BASH_", "PYTHON", "PERL", "RUBY", "GEM_", "LUA_", "BUN_", "DENO_", "TSX_", "NPM_CONFIG_", "PIP_",
		"NODE_", "UV_", "OPENSSL_", "GIT_SSL_", "GIT_CONFIG", "GIT_SSH", "XDG_", "SKILLD_", "_SKILLD_",
		"_PYTHON", "PUPPETEER_", "PLAYWRIGHT_", "COVERAGE_", "GIT_TRACE",
	}
	harmlessVariables = []string{"PYTHONUNBUFFERED", "PYTHONHASHSEED", "PYTHONUTF8", "PYTHONDONTWRITEBYTECODE", "NODE_ENV", "NODE_NO_WARNINGS"}
	proxyVariables    = []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "FTP_PROXY", "NO_PROXY"}
)

// CheckVariable refuses a name that a request, or a secret, may not have.
func CheckVariable(name string) error {
	notWord := func(c rune) bool { return c != '_' && (c < '0' || c > '9') && (c < 'A' || c > 'Z') }
	upper := strings.ToUpper(name)
	if name == "" || name[0] >= '0' && name[0] <= '9' || len(upper) != len(name) || strings.ContainsFunc(upper, notWord) {
		return refusal.Invalid.Errorf("invalid_request", "%.80q cannot name a variable: use letters, digits and _, with no digit first", name)
	}
	// Some programs, such as npm, read their variables in any letter case.
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(upper, prefix) }
	harmless := slices.Contains(harmlessVariables, name) || strings.HasSuffix(name, "_TOKEN") || strings.HasSuffix(name, "_API_KEY")
	if slices.Contains(reservedVariables, name) || slices.Contains(proxyVariables, upper) || slices.ContainsFunc(reservedPrefixes, hasPrefix) && !harmless {
		return refusal.Forbidden.Errorf("env_not_allowed", "a request cannot set %.80s: it decides which code the script loads, or whom it trusts", name)
	}
	return nil
}

// Env is a script's environment, which is built from nothing.
type Env map[string]string

// NewEnv returns the variables that every script on an image has.
func NewEnv(image []string) Env {
	env := Env{
		"LANG": "C.UTF-8", "USER": "skill", "LOGNAME": "skill", "SHELL": "/bin/sh", "GIT_CONFIG_SYSTEM": gitconfig.Path,
		// With "dumb", `tput setaf` and `clear` fail. Programs still see that they have no terminal.
		"TERM": "xterm",
		// No other writable folder is private to one run.
		"XDG_RUNTIME_DIR": "/dev/shm",
	}
	for _, variable := range image {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	env["HOME"], env["TMPDIR"] = sandbox.Home, "/tmp"
	return env
}

// SizeRuntimes tells the limits to those runtimes that would ask the kernel for the
// host's size, and not read the files that a backend makes up. What is set already stays.
func (v Env) SizeRuntimes(l sandbox.Limits, hasCgroup bool) {
	cpus := strconv.Itoa(int(min(math.Ceil(l.CPUs), float64(runtime.NumCPU()))))
	sizes := Env{
		"OMP_NUM_THREADS":  cpus, // also nproc, OpenBLAS, MKL and ImageMagick
		"GOMAXPROCS":       cpus,
		"PYTHON_CPU_COUNT": cpus,
		// Past it, ImageMagick keeps pixels in a file.
		"MAGICK_MEMORY_LIMIT": strconv.FormatInt(l.Memory/2, 10),
	}
	if !hasCgroup {
		// A last resort, as the JVM says on stderr that it picked this up. A quarter is its
		// own default, and -Xmx overrides it.
		sizes["JAVA_TOOL_OPTIONS"] = fmt.Sprintf("-XX:ErgoHeapSizeLimit=%d -XX:ActiveProcessorCount=%s", l.Memory/4, cpus)
	}
	for name, value := range sizes {
		if _, set := v[name]; !set {
			v[name] = value
		}
	}
}

// Prepend adds to the front of a list. It makes no empty entry, which in a search path stands for the working folder.
func (v Env) Prepend(name, separator, item string) {
	v[name] = strings.TrimSuffix(item+separator+v[name], separator)
}

// List returns the variables as NAME=value, with more laid over them.
func (v Env) List(more ...map[string]string) (env []string) {
	values := maps.Clone(v)
	for _, layer := range more {
		maps.Copy(values, layer)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, name+"="+values[name])
	}
	return env
}
