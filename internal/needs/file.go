package needs

import (
	"path"
	"slices"
	"strings"

	"skilld/internal/needs/source"
)

type language int

const (
	unknown language = iota
	python
	javaScript
	shell
	markdown
)

// file is what one file uses and declares.
type file struct {
	name            string
	facts, declared []source.Fact
	// interpreters can each start the file, if it is a script.
	interpreters []string
	// reached is set once a script has led to the file.
	reached bool
}

// languageOf takes a file's extension, or the name of its interpreter.
func languageOf(name string) language {
	switch strings.TrimRight(strings.ToLower(name), "0123456789.") {
	case ".py", "python", "pypy", "uv":
		return python
	case ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", "node", "nodejs", "bun", "tsx", "deno", "npx":
		return javaScript
	case ".sh", ".bash", ".zsh", "sh", "bash", "dash", "zsh":
		return shell
	case ".md", ".mdx", ".markdown":
		return markdown
	}
	return unknown
}

// load reads a file once. One that is neither code, page nor manifest has no facts.
func (a *analysis) load(name string) *file {
	if f := a.files[name]; f != nil {
		return f
	}
	f := &file{name: name}
	a.files[name] = f
	lang := languageOf(path.Ext(name))
	isScript := a.isScript(name)
	if lang == unknown && !isScript && !isManifest(name) || strings.HasSuffix(name, ".d.ts") || strings.HasSuffix(name, ".min.js") && !isScript {
		return f
	}
	content, ok := a.read(name)
	if !ok {
		return f
	}
	var launcher []source.Fact
	if isScript {
		if f.interpreters, launcher = a.interpreters(name); lang == unknown && len(f.interpreters) > 0 {
			lang = languageOf(f.interpreters[0])
		}
	}
	var err error
	switch lang {
	case python:
		f.facts = source.Python(content)
		f.declared, err = source.InlineMetadata(content)
	case javaScript:
		f.facts = source.JavaScript(content)
	case shell:
		f.facts, err = source.Shell(content)
	case markdown:
		f.facts = source.Markdown(content)
		if name == a.own[0] {
			f.declared = a.frontmatter(content)
		}
	case unknown:
		f.declared, err = a.readManifest(name, content)
	}
	f.facts = append(f.facts, launcher...)
	if room := maxFacts - a.facts; len(f.facts)+len(f.declared) > room {
		a.incomplete("it has more than %d imports, packages and other uses", maxFacts)
		f.declared = slices.Clone(f.declared[:min(len(f.declared), room)])
		f.facts = slices.Clone(f.facts[:room-len(f.declared)])
	}
	a.facts += len(f.facts) + len(f.declared)
	if err != nil {
		a.incomplete("%s was not read whole: %v", a.relative(name), err)
	}
	return f
}

// interpreters returns the programs that can start a script, and what its #! line has them fetch.
func (a *analysis) interpreters(name string) (programs []string, launcher []source.Fact) {
	script, err := a.skill.Script(name, a.patterns)
	if err != nil || script.Commands[0][0] == script.Location {
		return nil, nil
	}
	for _, command := range script.Commands {
		programs = append(programs, path.Base(command[0]))
	}
	return slices.Compact(programs), source.Launcher(script.Commands[0])
}
