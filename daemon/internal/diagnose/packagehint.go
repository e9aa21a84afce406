package diagnose

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"skilld/daemon/internal/deps"
	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/internal/needs/names"
	"skilld/internal/subpath"
	"skilld/internal/text"
	"skilld/mounts"
	"skilld/skills"
)

// lastLines lets a pattern match only in the last three lines, where a script that
// has caught an error tells it in words of its own.
const lastLines = `.*(?:\n.*){0,2}\z`

var (
	noPythonModule = regex(
		`^(?:E +)?(?:ModuleNotFound|Import)Error: No module named '([\w.]{1,100})'`, `^\S*python[\d.]*: No module named ([\w.]{1,100})$`,
		`No module named '([\w.]{1,100})'`+lastLines)
	noNodeModule = regex(
		`^(?:Error(?: \[\w+\])?|error): (?:Cannot find (?:module|package)|Module not found) ['"]([^'"\n]+)['"]`,
		`Cannot find (?:module|package) '([^'\n]+)'`+lastLines)
	noTypeScript    = regex(`Unknown file extension "\.(?:[cm]?ts|tsx)"`, `\.[cm]?ts:\d+\nSyntaxError: .*\n +at (?:wrapSafe|internalCompileFunction|Object\.compileFunction) `)
	needsBun        = regex(`^ReferenceError: Bun is not defined`, `Received protocol 'bun:'`, `Cannot find (?:module|package) 'bun(?::\w+)?'`)
	asksForPackages = regex(`(?i:\b(?:pip3?|npm|bun|uv) (?:install|add)\b|\bnot installed\b|\bmissing (?:required )?(?:dependenc|packag|modul)|^ImportError: )` + lastLines)
)

// missingPackage says how a run can get what one installer would provide.
func (e *ending) missingPackage(installer string) string {
	if hint := e.unprepared(installer); hint != "" {
		return hint
	}
	return fmt.Sprintf("Do without it, or have the operator name its package in packages.%s and run %s.", installer, prepareCommand(e.Skill))
}

// unprepared tells of the packages that the run asked for and did not get. An empty installer means any.
// What pip has, conda may have too.
func (e *ending) unprepared(installer string) string {
	var hints []string
	for _, m := range e.Unprepared {
		if installer == "" || installer == m.Installer || installer == manifest.Pip && m.Installer == manifest.Conda {
			hints = append(hints, fmt.Sprintf("The %s packages of %s are not prepared; the operator can run %s.", m.Installer, strings.Join(m.From, ", "), prepareCommand(e.Skill)))
		}
	}
	if e.BadManifest != nil {
		hints = append(hints, fmt.Sprintf("Note that %v.", e.BadManifest))
	}
	return strings.Join(hints, " ")
}

func prepareCommand(skill *skills.Skill) string {
	if skill == nil {
		return "`skilld images prepare`"
	}
	return "`skilld images prepare " + text.ShellWord(skill.ID()) + "`"
}

// asksFor returns whether a manifest names a package.
func asksFor(name string) func(*manifest.Manifest) bool {
	name = strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(name, "?")), "_", "[-_]")
	named := regex(`(?i)^(?:py|python-)?`+name+`(?:$|[^\w.-])`, `"`+name+`":"`)
	return func(m *manifest.Manifest) bool {
		return named().Match(m.Files[manifest.Requirements]) || named().Match(m.Files["package.json"]) || named().Match(m.Files[manifest.CondaSpecs])
	}
}

// skillsWithPackage returns the skills in whose context this command would have a
// package: their prepared set has one of its files or, unprepared, they ask for it.
func (e *ending) skillsWithPackage(installer, name string, files ...string) []*skills.Skill {
	if e.Command == "" {
		return nil
	}
	caller, asks := e.spec.Caller, asksFor(name)
	hasFile := func(set provision.PackageSet) bool {
		return slices.ContainsFunc(files, func(file string) bool {
			_, err := os.Lstat(filepath.Join(set.Dir, file))
			return err == nil
		})
	}
	return e.otherSkills(func(skill *skills.Skill) bool {
		settings := e.commandSettings(skill)
		manifests, _ := resolve.Manifests(skill, "", settings)
		manifests = slices.DeleteFunc(manifests, func(m *manifest.Manifest) bool {
			// Every skill has the packages that this run had too.
			return installer != "" && m.Installer != installer || slices.ContainsFunc(e.spec.Manifests, func(own *manifest.Manifest) bool { return own.Hash() == m.Hash() })
		})
		packages, err := deps.Prepared(caller, e.sandbox.Base(), manifests)
		if err != nil {
			return false
		}
		defer packages.Close()
		return settings.Commands && (slices.ContainsFunc(packages.Sets, hasFile) || slices.ContainsFunc(packages.Unprepared, asks))
	})
}

// standardCauses say why a Python can lack one of its own modules.
var standardCauses = map[names.Group]string{
	names.Windows: "is only in Python for Windows.",
	names.Python2: "is Python 2's. Use its counterpart in Python 3.",
	names.Removed: "was removed from the standard library before this version of Python. Use what replaced it.",
	names.Partial: "is part of the standard library, but not of this image's Python. Do without it, or have the operator give the image a newer or fuller Python.",
}

func (e *ending) pythonModule(name string) string {
	top, _, _ := strings.Cut(name, ".")
	file := strings.ReplaceAll(name, ".", "/")
	installed := func(e *ending) bool {
		return e.firstOf(within(e.pythonPath(), file+".py", file+"/__init__.py")...) != ""
	}
	if top == "" || installed(e) {
		return ""
	}
	if name == "pip" {
		return "This Python has no pip. Leave out the install, since the package may be there already. If it is not: " + e.missingPackage(manifest.Pip)
	}
	if cause := standardCauses[names.PythonStandard(name)]; cause != "" {
		return "The module " + name + " " + cause
	}
	if hint := e.moduleInFiles(name); hint != "" {
		return hint
	}
	missing := "The Python module " + name + " is missing. "
	if found := e.skillsWithPackage(manifest.Pip, name, file, file+".py"); len(found) > 0 && !slices.ContainsFunc(e.Unprepared, asksFor(name)) {
		return missing + "It is among a skill's packages. " + e.nameTheSkill(found)
	}
	if found := e.skillsWithImage(installed); len(found) > 0 {
		return missing + "A skill's image has it. " + e.nameTheSkill(found)
	}
	if hint := cmp.Or(e.moduleOfOtherSkill(name), e.moduleBesideSkill(name)); hint != "" {
		return hint
	}
	// Python names the first part that it cannot find.
	if dot := strings.LastIndex(name, "."); dot > 0 {
		return strings.TrimSpace(fmt.Sprintf("Python found %s, but no %s in it: the name is wrong, or belongs to another version or to a separate package. %s",
			name[:dot], name[dot+1:], e.unprepared(manifest.Pip)))
	}
	return missing + e.missingPackage(manifest.Pip)
}

// pythonPath returns the folders that the run's python3 imports from, whichever script it runs.
func (e *ending) pythonPath() []string {
	dirs := filepath.SplitList(e.Env["PYTHONPATH"])
	python, err := e.stat(cmp.Or(e.onPath("python3"), "/usr/bin/python3"))
	if err != nil {
		return dirs
	}
	prefix, version := path.Dir(path.Dir(python.Path)), path.Base(python.Path)
	return append(dirs, within([]string{prefix}, "lib/"+version, "lib/"+version+"/site-packages", "lib/python3/dist-packages", "local/lib/"+version+"/dist-packages")...)
}

// moduleFiles returns the files that would show a folder to hold a module. A package
// needs no __init__.py, so the source is asked which of its modules was wanted.
func (e *ending) moduleFiles(name string) []string {
	file := strings.ReplaceAll(name, ".", "/")
	wanted := regexp.MustCompile(`(?:from|import|-m) ` + regexp.QuoteMeta(name) + `(?:\.| import \(?\s*)(\w+)`)
	files := []string{file + ".py"}
	if match := wanted.FindStringSubmatch(string(e.Stderr) + e.source()); match != nil {
		if files = append(files, file+"/"+match[1]+".py", file+"/"+match[1]); !strings.Contains(match[0], " import ") {
			return files
		}
	}
	return append(files, file+"/__init__.py")
}

// moduleInFiles finds a module among the run's own files.
func (e *ending) moduleInFiles(name string) string {
	dirs := append(e.dirs(), mounts.WorkspaceDir, mounts.UploadsDir, mounts.OutputsDir, "/tmp")
	if top, _, dotted := strings.Cut(name, "."); dotted && strings.Contains(e.output, "'"+top+"' is not a package") {
		if file := e.firstOf(within(dirs, top+".py")...); file != "" {
			return fmt.Sprintf("Python took the file %.200q for the package %s. Give the file another name.", file, top)
		}
	}
	if e.Skill != nil {
		dirs = append(dirs, within([]string{e.Skill.ContainerDir}, "scripts", "scripts/lib", "lib", "src")...)
	}
	files := e.moduleFiles(name)
	for _, dir := range dirs {
		if e.firstOf(within([]string{dir}, files...)...) == "" {
			continue
		}
		hint := fmt.Sprintf("The module %s is in %.200q, where Python did not look.", name, dir)
		if e.Command != "" {
			hint += " Add that folder to sys.path."
		}
		return hint
	}
	return ""
}

func (e *ending) moduleOfOtherSkill(name string) string {
	if e.Command == "" {
		return ""
	}
	files := e.moduleFiles(name)
	found := e.otherSkills(func(skill *skills.Skill) bool {
		return e.inSkill(skill, files...) != "" && e.commandSettings(skill).Commands
	})
	if len(found) > 0 {
		return "The module " + name + " is a skill's own code. " + e.nameTheSkill(found)
	}
	files = within([]string{"scripts"}, files...)
	var dirs []string
	for _, skill := range e.otherSkills(func(skill *skills.Skill) bool { return e.inSkill(skill, files...) != "" }) {
		dirs = append(dirs, skill.ContainerDir+"/scripts")
	}
	if len(dirs) > 0 {
		return "The module " + name + " is a skill's own code. Add " + quoteAll(dirs, " or ") + " to sys.path."
	}
	return ""
}

// moduleBesideSkill finds a module that a script expects in the two folders above its
// skill. This looks at the host, so only for a name that the script's own file imports.
func (e *ending) moduleBesideSkill(name string) string {
	source := e.source()
	if e.Command != "" || !strings.Contains(source, "sys.path") || !regexp.MustCompile(`(?:from|import) `+regexp.QuoteMeta(name)+`\b`).MatchString(source) {
		return ""
	}
	above := within([]string{e.Skill.Dir}, "..", "../..")
	for _, file := range within(within(above, ".", "lib", "shared", "_shared", "common", "scripts", "src"), e.moduleFiles(name)...) {
		inSomeSkill := slices.ContainsFunc(e.spec.View.Folders, func(s mounts.Skill) bool { return subpath.Within(file, s.Host) })
		if _, mounted := e.Plan.ContainerPath(file); mounted || inSomeSkill {
			continue
		} else if _, err := os.Lstat(file); err == nil {
			remedy := "The operator can copy it into the skill."
			if _, err := os.Lstat(path.Join(e.Skill.Dir, "../../.claude-plugin")); err == nil && e.Skill.Plugin == "" {
				remedy = "The skill is part of a plugin, whose shared files are mounted if the operator makes the plugin's own folder a source."
			}
			return "The module " + name + " lies outside the skill's folder, and is not mounted. " + remedy
		}
	}
	return ""
}

var (
	importer    = regex(`' imported from (/.+)$`, `' from '(/.+)'$`, `^Require stack:\n- (/.+)$`)
	nodePackage = regex(`\A((?:@[\w.-]{1,100}/)?\w[\w.-]{0,100})(?:/|\z)`)
	nodeEndings = []string{"", ".js", ".cjs", ".mjs", ".ts", ".json"}
)

func (e *ending) nodeModule(name string) string {
	dir := e.dirs()[0]
	from := captured(importer().FindStringSubmatch(e.output))
	if from != "" {
		dir = path.Dir(from)
	}
	match := nodePackage().FindStringSubmatch(name)
	if match == nil || strings.Contains(e.output, `Module not found "`) {
		return e.misplaced(name, []string{dir}, nodeEndings...)
	}
	pkg := match[1]
	for above := dir; ; above = path.Dir(above) {
		if e.exists(path.Join(above, "node_modules", pkg)) {
			if name == pkg {
				return ""
			}
			return fmt.Sprintf("The Node package %s is there, but has no %.200q: the name is wrong, or belongs to another version.", pkg, name[len(pkg)+1:])
		} else if above == "/" {
			break
		}
	}
	if file, err := e.stat(cmp.Or(e.firstOf(within([]string{dir}, withEndings(name, nodeEndings[:4])...)...), dir)); err == nil && file.Mode.IsRegular() && file.Path != from {
		return fmt.Sprintf("Node takes %.200q for a package. To import the file, put ./ before its path.", name)
	}
	others := []string{path.Dir(e.spec.Layout.SkillsPath), mounts.WorkspaceDir, "/usr/local/lib", "/usr/lib"}
	if e.Skill != nil {
		others = append(others, e.Skill.ContainerDir, e.Skill.ContainerDir+"/scripts")
	}
	if found := e.firstOf(within(others, "node_modules/"+pkg)...); found != "" && e.Command != "" {
		return fmt.Sprintf("The Node package %s is at %.200q, where Node does not look from %.200q. Require it by that path.", pkg, found, dir)
	}
	missing := "The Node package " + pkg + " is missing. "
	if found := e.skillsWithPackage(manifest.NPM, pkg, pkg); len(found) > 0 && !slices.ContainsFunc(e.Unprepared, asksFor(pkg)) {
		return missing + "It is among a skill's packages. " + e.nameTheSkill(found)
	}
	return missing + e.missingPackage(manifest.NPM)
}

func (e *ending) typeScript(string) string {
	const cannot = "This Node cannot run TypeScript. "
	if runner := e.onPath("bun", "tsx"); runner != "" && e.Command != "" {
		return cannot + "Start the file with " + path.Base(runner) + "."
	} else if slices.ContainsFunc(e.Unprepared, asksFor("tsx")) || slices.ContainsFunc(e.Unprepared, asksFor("bun")) {
		return cannot + e.unprepared(manifest.NPM)
	}
	if found := e.skillsWithPackage(manifest.NPM, "bun", ".bin/bun", ".bin/tsx"); len(found) > 0 {
		return cannot + "A skill's packages have bun or tsx, which can. " + e.nameTheSkill(found)
	}
	return cannot + "The operator can add bun or tsx to packages.npm, and run " + prepareCommand(e.Skill) + "."
}

func (e *ending) onlyBun(string) string {
	const only = "This code is written for bun. "
	if e.onPath("bun") == "" {
		return only + cmp.Or(e.unprepared(manifest.NPM), "The operator can add bun to packages.npm, and run "+prepareCommand(e.Skill)+".")
	}
	return only + "Start it with bun."
}
