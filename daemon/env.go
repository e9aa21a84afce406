package daemon

import (
	"maps"
	"slices"
	"strings"

	"skilld/internal/refusal"
	"skilld/sandbox"
	"skilld/skills"
)

// A request may not set what makes a loader, shell or interpreter run other
// code than the script, nor what skilld sets itself.
var (
	reservedVariables = []string{
		"PATH", "HOME", "SKILL_DIR", "TMPDIR",
		"ENV", "IFS", "PS4", "SHELLOPTS", "BASHOPTS", "CDPATH", "GLOBIGNORE", "ZDOTDIR", "SHELL",
		"GCONV_PATH", "GLIBC_TUNABLES", "LOCPATH", "NLSPATH", "HOSTALIASES",
		"NODE_OPTIONS", "NODE_PATH", "NODE_REPL_EXTERNAL_MODULE", "NODE_COMPILE_CACHE", "ESBUILD_BINARY_PATH",
		"CLASSPATH", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "PHPRC", "PHP_INI_SCAN_DIR",
		"VIRTUAL_ENV", "__PYVENV_LAUNCHER__", "BROWSER", "EDITOR", "VISUAL", "PAGER", "TAR_OPTIONS", "CURL_HOME", "WGETRC",
		"GIT_EXEC_PATH", "GIT_EXTERNAL_DIFF", "GIT_ASKPASS", "GIT_EDITOR", "GIT_PAGER", "GIT_PROXY_COMMAND", "GIT_TEMPLATE_DIR",
	}
	reservedPrefixes = []string{
		"LD_", "BASH_", "PYTHON", "PERL", "RUBY", "GEM_", "LUA_", "BUN_", "DENO_", "TSX_", "NPM_CONFIG_", "PIP_",
		"OPENSSL_", "GIT_CONFIG", "GIT_SSH", "XDG_", "SKILLD_", "_SKILLD_",
	}
	harmlessVariables = []string{"PYTHONUNBUFFERED", "PYTHONHASHSEED", "PYTHONUTF8", "PYTHONDONTWRITEBYTECODE"}
)

func checkVariable(name string) error {
	notWord := func(c rune) bool { return c != '_' && (c < '0' || c > '9') && (c < 'A' || c > 'Z') }
	upper := strings.ToUpper(name)
	if name == "" || name[0] >= '0' && name[0] <= '9' || len(upper) != len(name) || strings.ContainsFunc(upper, notWord) {
		return invalidRequest("%.80q cannot name a variable: use letters, digits and _, with no digit first", name)
	}
	// Some programs, such as npm, read their variables in any letter case.
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(upper, prefix) }
	if slices.Contains(reservedVariables, name) || slices.ContainsFunc(reservedPrefixes, hasPrefix) && !slices.Contains(harmlessVariables, name) {
		return refusal.Forbidden.Errorf("env_not_allowed", "a request cannot set %.80s: it decides which code the script loads", name)
	}
	return nil
}

// environment builds a script's variables from nothing. Skill is nil for a command.
func environment(image []string, skill *skills.Skill, asked map[string]string) (env []string) {
	values := map[string]string{"LANG": "C.UTF-8"}
	for _, variable := range image {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
	}
	values["HOME"], values["TMPDIR"] = sandbox.Home, "/tmp"
	if skill != nil {
		values["SKILL_DIR"] = skill.ContainerDir
		// An empty entry would stand for the working folder.
		values["PYTHONPATH"] = strings.TrimSuffix(skill.ContainerDir+":"+values["PYTHONPATH"], ":")
	}
	maps.Copy(values, asked)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, name+"="+values[name])
	}
	return env
}
