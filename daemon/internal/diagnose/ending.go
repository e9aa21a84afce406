package diagnose

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/event"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/internal/text"
	"skilld/mounts"
	"skilld/sandbox"
	"skilld/skills"
)

// ending is a run that has ended, and whose files are still there. Its methods
// look facts up with the script's own rights, so that a script cannot learn more
// by printing an error than by trying.
type ending struct {
	*event.Report
	spec    *resolve.Spec
	sandbox *provision.Sandbox
	files   *provision.Files // the sandbox's, from the first look on
	// output is the [lastError] of the report's Stderr.
	output string
}

// sourceLimit is how much of a script or command is searched.
const sourceLimit = 64 << 10

// source returns the start of the command or script that ran.
func (e *ending) source() string {
	if e.Command != "" {
		return e.Command[:min(len(e.Command), sourceLimit)]
	}
	return e.read(path.Join(e.Skill.ContainerDir, e.spec.Script))
}

// read returns the start of a file in the workspace or a skill, or nothing.
func (e *ending) read(name string) string {
	file, err := e.Plan.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, sourceLimit))
	return string(data)
}

func (e *ending) stat(name string) (mounts.File, error) {
	// A lookup's cost grows with the square of its depth, and the script chooses the name.
	if strings.Count(name, "/") > 64 {
		return mounts.File{}, fs.ErrInvalid
	}
	if e.files == nil {
		e.files = new(e.sandbox.Files())
	}
	return e.files.Stat(name)
}

func (e *ending) exists(name string) bool {
	_, err := e.stat(name)
	return err == nil
}

// absent is not the opposite of exists: neither holds where skilld cannot tell.
func (e *ending) absent(name string) bool {
	_, err := e.stat(name)
	return errors.Is(err, fs.ErrNotExist)
}

// firstOf returns the first of the paths that exists, or nothing.
func (e *ending) firstOf(names ...string) string {
	if i := slices.IndexFunc(names, e.exists); i >= 0 {
		return names[i]
	}
	return ""
}

// within returns each name in each folder.
func within(dirs []string, names ...string) (paths []string) {
	for _, dir := range dirs {
		for _, name := range names {
			paths = append(paths, absolute(dir, name))
		}
	}
	return paths
}

func absolute(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

// onPath returns where the run's PATH has a program, or nothing.
func (e *ending) onPath(programs ...string) string {
	return e.firstOf(within(filepath.SplitList(e.Env["PATH"]), programs...)...)
}

var changeDir = regex(`(?:^|[;&(] *)cd +["']?([^\s"';&|)]+)`)

// dirs guesses at the folders where a relative path started, the likeliest first.
func (e *ending) dirs() []string {
	dirs := []string{e.Dir}
	if e.Command == "" {
		return dirs
	}
	for _, match := range changeDir().FindAllStringSubmatch(e.source(), maxMatches) {
		dir := os.Expand(match[1], func(name string) string { return e.Env[name] })
		if rest, ok := strings.CutPrefix(dir, "~"); ok {
			dir = sandbox.Home + rest
		}
		if dir = absolute(dirs[0], dir); e.exists(dir) {
			dirs = slices.Insert(dirs, 0, dir)
		}
	}
	return dirs
}

// inSkill returns the container path of the first of these files that a skill has, or nothing.
func (e *ending) inSkill(skill *skills.Skill, names ...string) string {
	for _, name := range names {
		// The first look is one system call, and most skills end there.
		if !filepath.IsLocal(name) {
			continue
		} else if _, err := os.Lstat(filepath.Join(skill.Dir, name)); err == nil && e.exists(path.Join(skill.ContainerDir, name)) {
			return path.Join(skill.ContainerDir, name)
		}
	}
	return ""
}

// maxSkills is how many skills one hint names.
const maxSkills = 3

// otherSkills returns the first few that match, among the enabled skills of the caller.
func (e *ending) otherSkills(match func(*skills.Skill) bool) (found []*skills.Skill) {
	for _, skill := range e.spec.View.Skills {
		if len(found) < maxSkills && skill.Enabled && (e.Skill == nil || skill.ID() != e.Skill.ID()) && match(skill) {
			found = append(found, skill)
		}
	}
	return found
}

// ownOrOtherSkill returns the run's skill if it matches, or else another that does, or nil.
func (e *ending) ownOrOtherSkill(match func(*skills.Skill) bool) *skills.Skill {
	if e.Skill != nil && match(e.Skill) {
		return e.Skill
	} else if found := e.otherSkills(match); len(found) > 0 {
		return found[0]
	}
	return nil
}

// nameOf returns what a request calls a skill, quoted.
func nameOf(skill *skills.Skill) string {
	if skill.Shadowed {
		return strconv.Quote(skill.ID())
	}
	return strconv.Quote(skill.Name)
}

// nameTheSkill says how to run a command in the context of one of these skills.
func (e *ending) nameTheSkill(found []*skills.Skill) string {
	var names []string
	for _, skill := range found {
		names = append(names, nameOf(skill))
	}
	advice := "Set the request's skill to " + strings.Join(names, " or ")
	if e.spec.Request.DetectSkill && e.spec.Request.Skill == "" {
		advice += ", or start the command with `cd " + text.Printable(text.ShellWord(found[0].ContainerDir), "") + " &&` and give your own files by absolute path"
	}
	return advice + "."
}

// skillsWithImage returns the skills in whose context this command would have another
// image, for which has is true. Has may only look at files and variables.
func (e *ending) skillsWithImage(has func(*ending) bool) []*skills.Skill {
	if e.Command == "" {
		return nil
	}
	known := map[string]bool{e.spec.Settings.Image: false}
	return e.otherSkills(func(skill *skills.Skill) bool {
		settings := e.commandSettings(skill)
		if _, ok := known[settings.Image]; !ok {
			known[settings.Image] = false
			if image, err := e.spec.Caller.State.Images.Get(settings.Image); err == nil {
				defer image.Close()
				known[settings.Image] = has(&ending{Report: &event.Report{Env: grants.NewEnv(image.Env)}, files: new(provision.ImageFiles(image))})
			}
		}
		return settings.Commands && known[settings.Image]
	})
}

func (e *ending) commandSettings(skill *skills.Skill) config.Settings {
	return e.spec.Caller.Snapshot.CommandSettings(e.spec.Caller.Identity.Profile, skill)
}
