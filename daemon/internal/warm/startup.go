package warm

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/resolve"
)

// startUpModule matches what Python, its site module and the usual .pth files import before skilld's code has a say.
var startUpModule = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(_[a-z]\w*|__editable__\w*|abc|apport_python_hook|codecs|encodings|genericpath|importlib|io|os|posixpath|site|sitecustomize|stat|types|warnings|zipimport)(\.|$)`)
})

// runsAtStartUp reports whether Python could load a skill's code as it starts. The skill's folder is on its path.
func runsAtStartUp(spec *resolve.Spec) bool {
	entries, err := os.ReadDir(spec.Skill.Dir)
	return err != nil || slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return startUpModule().MatchString(e.Name()) && !isData(e) }) ||
		slices.ContainsFunc(spec.Settings.Env, func(v config.Variable) bool {
			return strings.HasPrefix(v.Name, "PYTHON") && strings.Contains(v.Value, spec.Layout.SkillsPath)
		})
}

// isData is for files such as _meta.json.
func isData(e fs.DirEntry) bool {
	isModule := func(suffix string) bool { return strings.HasSuffix(e.Name(), suffix) }
	return e.Type().IsRegular() && !slices.ContainsFunc([]string{".py", ".pyc", ".so"}, isModule)
}
