package source

import (
	"slices"
	"strings"

	"skilld/internal/needs/names"
)

// installer is a command that takes packages' names.
type installer struct {
	verbs []string // any of these starts it
	kind  Kind
	// runs is set if it goes on to run a command. RunsPackage is set if that is the package, unless an option names one.
	runs, runsPackage bool
}

var installers = [...]installer{
	{kind: Pip, verbs: []string{"pip install", "python3 -m pip install", "uv pip install", "uv add", "uv tool install", "pipx install", "poetry add", "pdm add"}},
	{kind: Pip, verbs: []string{"uv run"}, runs: true},
	{kind: Pip, verbs: []string{"uvx", "uv tool run", "pipx run"}, runs: true, runsPackage: true},
	{kind: NPM, verbs: []string{"npm install", "npm i", "npm add", "pnpm add", "pnpm install", "pnpm i", "yarn add", "yarn global add", "bun add", "bun install", "bun i"}},
	{kind: NPM, verbs: []string{"npx", "bunx", "bun x", "pnpm dlx", "npm exec"}, runs: true, runsPackage: true},
	{kind: Program, verbs: []string{
		"apt install", "apt-get install", "apt-get -y install", "dnf install", "yum install", "apk add", "brew install", "cargo install",
		"conda install", "mamba install", "micromamba install",
	}},
}

// cutVerb returns the words after a verb such as "pip install".
func cutVerb(words []string, verb string) ([]string, bool) {
	for part := range strings.SplitSeq(verb, " ") {
		if len(words) == 0 || words[0] != part {
			return nil, false
		}
		words = words[1:]
	}
	return words, true
}

// installed returns the packages that a command installs, and the command that it then runs.
func installed(words []string) (facts []Fact, rest []string, ok bool) {
	for _, in := range installers {
		for _, verb := range in.verbs {
			if args, found := cutVerb(words, verb); found {
				facts, rest = in.read(words[0], args)
				return facts, rest, true
			}
		}
	}
	return nil, nil, false
}

// Launcher returns what a command such as `npx tsx x.ts` needs before its script starts.
func Launcher(words []string) []Fact {
	facts, _, _ := installed(unwrap(words))
	for i := range facts {
		facts[i].Time = AsMain
	}
	return facts
}

// The options that take a value.
var (
	packageOptions = []string{"--with", "--from", "--package", "--spec"}
	indexOptions   = []string{"-i", "--index-url", "--extra-index-url", "--index", "--default-index", "--find-links", "--registry", "--git"}
	otherOptions   = []string{
		"-r", "--requirement", "--requirements", "-c", "--constraint", "--channel", "-e", "--editable", "-t", "--target", "--prefix", "--python", "-n", "--name",
		"--group", "--optional", "--extra", "--directory", "--project", "--cwd", "--filter", "--workspace", "--only-binary", "--no-binary", "--platform",
		"--python-version", "--upgrade-strategy", "--trusted-host", "--cache-dir", "--root", "--env-file", "--with-requirements", "--with-editable", "--version",
		"--profile", "--features", "--path", "--tag", "--branch", "--timeout", "--proxy", "--torch-backend", "--only-group", "--omit",
	}
)

func (in installer) read(program string, args []string) (facts []Fact, rest []string) {
	named, ownIndex := false, false
	confirmed := slices.Contains(args, "-y") || slices.Contains(args, "--yes")
	for len(args) > 0 && rest == nil {
		arg := args[0]
		args = args[1:]
		if !strings.HasPrefix(arg, "-") {
			if !in.runs || in.runsPackage && !named {
				found := in.pkg(program, arg)
				// Without -y, npx is mostly given a program that some other package has installed.
				if in.runsPackage && len(found) == 1 && found[0].Kind == NPM && !confirmed && !strings.Contains(arg, "@") {
					found[0].Guessed = true
				}
				facts = append(facts, found...)
			}
			if in.runsPackage {
				break
			} else if in.runs {
				rest = append([]string{arg}, args...)
			}
			continue
		}
		option, value, hasValue := strings.Cut(arg, "=")
		isPackage := in.runs && slices.Contains(packageOptions, option) || option == "-p" && in.runs && in.kind == NPM || option == "--with"
		isIndex := slices.Contains(indexOptions, option) || option == "-f" && in.kind == Pip
		takesValue := isPackage || isIndex || slices.Contains(otherOptions, option) || option == "-p" || option == "--script" && !in.runs
		if takesValue && !hasValue && len(args) > 0 {
			value, args = args[0], args[1:]
		}
		if ownIndex = ownIndex || isIndex; isPackage {
			named = named || option != "--with"
			facts = append(facts, in.pkg(program, value)...)
		}
	}
	// The public index's package of the same name could be anybody's.
	for i := range facts {
		facts[i].Guessed = facts[i].Guessed || ownIndex && facts[i].Kind != Program
	}
	return facts, rest
}

// IsPlaceholder reports whether a manual would write this for any package.
func IsPlaceholder(name string) bool {
	name = strings.TrimRight(strings.ToLower(strings.TrimPrefix(name, "@")), "0123456789")
	first := name[:len(name)-len(strings.TrimLeft(name, alnum))]
	return name == "" || name == "x" || name == "y" || strings.HasSuffix(name, "-module") && !strings.Contains(name, "/") || strings.HasPrefix(name, "my") && containsAny(name, "project", "package", "lib", "app", "tool") ||
		slices.Contains([]string{"package", "packages", "pkg", "packagename", "foo", "bar", "baz", "name", "your", "my", "some", "example", "xxx", "scope", "dependency"}, first)
}

func (in installer) pkg(program, spec string) []Fact {
	f := Fact{Kind: Program, Line: 1, Time: Later}
	var ok bool
	switch in.kind {
	case Pip:
		if in.runsPackage {
			spec = strings.Replace(strings.TrimSuffix(spec, "@latest"), "@", "==", 1)
		}
		f, ok = pipPackage(spec, 1)
	case NPM:
		// npx takes a program's name too.
		if f, ok = npmPackage(spec, 1); ok && (in.runsPackage && knownProgram(f.Name) || slices.Contains([]string{"bun", "pnpm", "yarn", "npm"}, f.Name)) {
			f.Kind, f.Spec = Program, ""
		}
	default:
		name := spec[:len(spec)-len(strings.TrimLeft(spec, alnum+"._+-"))]
		if f.Name = names.ProgramOf(name); f.Name == "" && (program == "brew" || program == "cargo") && name == spec && !names.BaseProgram(name) {
			f.Name, f.Guessed = name, true
		} else if f.Name == "" && containsAny(program, "conda", "mamba") && names.KnownPip(name) {
			f.Kind, f.Name = Pip, name
		}
		ok = f.Name != ""
	}
	if !ok || IsPlaceholder(f.Name) && !knownProgram(f.Name) {
		return nil
	}
	return []Fact{f}
}

// mentions returns the packages of the install lines in a message or in prose. Where
// such a line ends cannot be told, so they only serve to name what is imported.
func mentions(text string, line int) (facts []Fact) {
	if !strings.Contains(text, " install ") {
		return nil
	}
	for part := range strings.FieldsFuncSeq(strings.ReplaceAll(text, `\n`, "\n"), func(c rune) bool { return strings.ContainsRune("\n`()", c) }) {
		words := strings.Fields(strings.NewReplacer(`'`, " ", `"`, " ", `\`, " ").Replace(part))
		at := slices.Index(words, "install")
		if at < 1 || !slices.Contains([]string{"pip", "pip3", "npm"}, words[at-1]) {
			continue
		}
		words = words[at-1:]
		for i, word := range words {
			// The sentence goes on after a punctuation mark or a conjunction.
			if words[i] = strings.TrimRight(word, ".,;:!"); words[i] != word {
				words = words[:i+1]
				break
			} else if slices.Contains([]string{"and", "or", "to", "if", "for", "in", "then", "it", "the", "first", "&&", "#"}, word) {
				words = words[:i]
				break
			}
		}
		found, _, _ := installed(unwrap(words))
		for _, f := range found {
			if f.Line, f.Mention = line, true; !f.Guessed {
				facts = append(facts, f)
			}
		}
	}
	return facts
}
