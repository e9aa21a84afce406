package grants

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"skilld/internal/refusal"
	"skilld/mounts"
)

// CheckConfigured refuses a variable of the configuration's `env`. The operator may
// steer a loader, but not that of a script with grants to where other runs write.
func CheckConfigured(name, value string, granted bool) error {
	err := CheckVariable(name)
	switch {
	case refusal.Code(err) != "env_not_allowed":
		return err
	case slices.Contains([]string{"HOME", "TMPDIR", "SKILL_DIR"}, name) || slices.Contains(proxyVariables, strings.ToUpper(name)):
		return fmt.Errorf("env cannot set %s, which skilld sets itself", name)
	case granted && leadsToWorkspace(name, value):
		return fmt.Errorf("with this %s, a script that has network or secrets would load what other runs write; set it only for skills without them", name)
	}
	return nil
}

func leadsToWorkspace(name, value string) bool {
	isSearchPath := strings.HasSuffix(name, "PATH") || strings.HasSuffix(name, "LIB")
	if isSearchPath && slices.ContainsFunc(strings.Split(value, ":"), func(dir string) bool { return !path.IsAbs(dir) }) {
		return true
	}
	return slices.ContainsFunc(strings.FieldsFunc(value, func(c rune) bool { return strings.ContainsRune(" :=;\"'", c) }), func(word string) bool {
		return strings.HasPrefix(word, "./") || strings.HasPrefix(word+"/", "/tmp/") || strings.HasPrefix(word+"/", mounts.UserData+"/")
	})
}
