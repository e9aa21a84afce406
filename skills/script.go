package skills

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"skilld/internal/refusal"
	"skilld/internal/regular"
	"skilld/internal/suggest"
	"skilld/skills/internal/interpreter"
)

const (
	maxScriptSize = 256 << 20 // it is hashed for every run
	maxScriptRef  = 4096
	maxOffered    = 10 // names in one error
)

// Script is a file of a skill that may be run.
type Script struct {
	// Path is inside the skill's folder, as in scripts/x.py.
	Path string
	// Location is the container path.
	Location string
	// SHA256 is of the file's content, in hex.
	SHA256 string
	// Commands are the ways to start it, best first, as sandbox.Process takes
	// them. The caller's arguments can be appended to each.
	Commands [][]string
}

// Script finds the script that ref means: scripts/sub/x.py, its container path,
// or any end of it, with or without the extension. Patterns are as for
// [Skill.Files]. The codes of its errors are script_not_found, script_ambiguous,
// script_not_allowed, script_not_runnable, script_too_large and invalid_script.
func (s *Skill) Script(ref string, patterns []string) (*Script, error) {
	name, exact, err := s.scriptName(ref)
	if err != nil {
		return nil, err
	}
	t, err := s.open(patterns)
	if err != nil {
		return nil, err
	}
	defer t.root.Close()
	if name, err = t.resolve(name, exact); err != nil {
		return nil, err
	}
	return t.script(name)
}

// scriptName makes ref relative to the skill. A container path is exact.
func (s *Skill) scriptName(ref string) (name string, exact bool, err error) {
	if ref == "" || len(ref) > maxScriptRef || !usablePath(ref) {
		return "", false, refusal.Invalid.Errorf("invalid_script", "%.100q is not a script's name, such as scripts/x.py", ref)
	}
	if slices.Contains(strings.Split(ref, "/"), "..") {
		return "", false, refusal.Invalid.Errorf("invalid_script", "script %q has \"..\" in it: name a file inside skill %q", ref, s.Name)
	}
	name = path.Clean(ref)
	if !path.IsAbs(name) {
		return name, false, nil
	}
	name, inside := strings.CutPrefix(name, s.ContainerDir+"/")
	if !inside {
		return "", false, refusal.Invalid.Errorf("invalid_script", "script %q is not inside skill %q, which is at %s", ref, s.Name, s.ContainerDir)
	}
	return name, true, nil
}

// resolve returns the file that name means. It may be one that cannot be run,
// so that the caller learns why.
func (t *tree) resolve(name string, exact bool) (string, error) {
	direct := []string{name}
	if !exact {
		direct = append(direct, "scripts/"+name)
	}
	direct = slices.DeleteFunc(direct, func(name string) bool { return !t.hasFile(name) })
	for _, name := range direct {
		if t.allowed(name) && t.isProgram(name) {
			return name, nil
		}
	}
	files := t.list()
	var found []string
	if !exact {
		found = matches(name, files.Scripts)
	}
	if len(found) > 1 {
		return "", refusal.Invalid.Errorf("script_ambiguous", "script %q of skill %q could be %s", name, t.skill.Name, offer(found, " or "))
	}
	if found = append(found, direct...); len(found) > 0 {
		return found[0], nil
	}
	for _, other := range matches(name, files.Resources) {
		if !exact && t.isProgram(other) {
			return other, nil
		}
	}
	return "", t.notFound(name, files.Scripts)
}

// hasFile also counts a symlink that cannot be followed.
func (t *tree) hasFile(name string) bool {
	if t.inNested(name) {
		return false
	}
	info, err := t.root.Stat(name)
	if err == nil {
		return !info.IsDir() && !t.inNested(t.real(name))
	}
	if errors.Is(err, fs.ErrNotExist) {
		_, err = t.root.Lstat(name)
		return err == nil
	}
	return !errors.Is(err, syscall.ENOTDIR) && !errors.Is(err, syscall.ENAMETOOLONG)
}

// matches returns the files that name fits, by the first rule that fits any.
func matches(name string, files []string) []string {
	rules := []func(file string) bool{
		func(file string) bool { return stem(file) == name || stem(file) == "scripts/"+name },
		func(file string) bool { return strings.HasSuffix(file, "/"+name) },
		func(file string) bool { return strings.HasSuffix(stem(file), "/"+name) },
	}
	for _, fits := range rules {
		var found []string
		for _, file := range files {
			if fits(file) {
				found = append(found, file)
			}
		}
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

func stem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

func (t *tree) notFound(name string, scripts []string) error {
	// Compare bare names: the shared folder and extension would make all near.
	var stems, near []string
	for _, script := range scripts {
		stems = append(stems, stem(path.Base(script)))
	}
	for _, nearest := range suggest.Nearest(stem(path.Base(name)), stems) {
		for i, script := range scripts {
			if stems[i] == nearest {
				near = append(near, script)
			}
		}
	}
	hint := "it has no scripts"
	if len(near) > 0 {
		hint = "did you mean " + offer(near, " or ") + "?"
	} else if len(scripts) > 0 {
		hint = "it has " + offer(scripts, ", ")
	}
	return refusal.NotFound.Errorf("script_not_found", "skill %q has no script %q; %s", t.skill.Name, name, hint)
}

func offer(names []string, separator string) string {
	if len(names) > maxOffered {
		return strings.Join(names[:maxOffered], separator) + separator + "..."
	}
	return strings.Join(names, separator)
}

func (t *tree) script(name string) (*Script, error) {
	notRunnable := func(err error) error {
		return refusal.Invalid.Errorf("script_not_runnable", "%s of skill %q cannot be run: %s", name, t.skill.Name, cause(err))
	}
	if !t.allowed(name) {
		return nil, refusal.Forbidden.Errorf("script_not_allowed",
			"%s of skill %q may not be run: it is outside the `scripts` patterns %q; the operator can add it to that key of the configuration",
			name, t.skill.Name, t.patterns)
	}
	file, info, err := regular.Open(inside(t.root), name)
	if errors.Is(err, errEscapes) {
		return nil, refusal.Forbidden.Errorf("script_not_allowed", "%s of skill %q may not be run: %w", name, t.skill.Name, err)
	}
	if err != nil {
		return nil, notRunnable(err)
	}
	defer file.Close()
	if info.Size() > maxScriptSize {
		return nil, refusal.TooLarge.Errorf("script_too_large", "%s of skill %q is larger than the limit of %d MiB", name, t.skill.Name, maxScriptSize>>20)
	}
	head, err := io.ReadAll(io.LimitReader(file, interpreter.HeadSize))
	if err != nil {
		return nil, notRunnable(err)
	}
	script := &Script{Path: name, Location: path.Join(t.skill.ContainerDir, name)}
	if script.Commands, err = interpreter.Commands(script.Location, head, info.Mode()); err != nil {
		return nil, notRunnable(err)
	}
	hash := sha256.New()
	hash.Write(head)
	// The limit also keeps the buffer as small as a small file.
	if _, err := io.Copy(hash, io.LimitReader(file, info.Size()-int64(len(head)))); err != nil {
		return nil, notRunnable(err)
	}
	script.SHA256 = hex.EncodeToString(hash.Sum(nil))
	return script, nil
}
