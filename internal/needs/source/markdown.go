package source

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"skilld/internal/needs/names"
)

// Markdown reads the code blocks and install lines of a page, whose lines end in LF.
func Markdown(src string) (facts []Fact) {
	var block []string
	var fence, language string
	var indent, start int
	// A block that is never closed ends with the page.
	lines := strings.Split(src, "\n")
	for i, line := range lines {
		marker, info, at := fenceOf(line)
		switch {
		case fence == "" && marker != "":
			fence, language, indent, start, block = marker, info, at, i+2, nil
		case fence == "":
			facts = append(facts, prose(line, i+1)...)
		case strings.HasPrefix(marker, fence) && info == "":
			facts, fence = append(facts, embedded(codeBlock(language, block), start, false)...), ""
		default:
			margin := len(line) - len(strings.TrimLeft(line, " \t>"))
			block = append(block, line[min(margin, indent):])
		}
	}
	if fence != "" {
		facts = append(facts, embedded(codeBlock(language, block), start, false)...)
	}
	return facts
}

// fenceOf returns a line's fence, the language after it and its column, also in a list or a quotation.
func fenceOf(line string) (marker, language string, column int) {
	rest := strings.TrimLeft(line, " \t>-*+.)0123456789")
	if !strings.HasPrefix(rest, "```") && !strings.HasPrefix(rest, "~~~") {
		return "", "", 0
	}
	info := strings.TrimLeft(rest, rest[:1])
	if strings.Contains(info, "`") {
		return "", "", 0
	}
	language, _, _ = strings.Cut(strings.ToLower(strings.TrimSpace(info)), " ")
	return rest[:len(rest)-len(info)], language, len(line) - len(rest)
}

func codeBlock(language string, lines []string) (facts []Fact) {
	switch language {
	case "python", "python3", "py":
		facts = Python(strings.Join(lines, "\n"))
		for i, line := range lines {
			if strings.HasPrefix(line, "!") || strings.HasPrefix(line, "%") { // as in a notebook
				facts = append(facts, embedded(commands(line[1:]), i+1, false)...)
			} else {
				facts = append(facts, mentions(line, i+1)...)
			}
		}
	case "javascript", "js", "mjs", "jsx", "typescript", "ts", "tsx":
		facts = JavaScript(strings.Join(lines, "\n"))
	case "bash", "sh", "shell", "zsh", "console", "terminal":
		facts = commands(strings.Join(lines, "\n"))
	case "", "text", "txt":
		// Such a block holds anything, so only what installs counts.
		for i, line := range lines {
			if startsInstaller(line) {
				facts = append(facts, embedded(commands(line), i+1, false)...)
			}
		}
	}
	return facts
}

func startsInstaller(text string) bool {
	if !containsAny(text, "install", " add ", "npm i", "npx ", "bunx ", "uv") {
		return false
	}
	_, _, ok := installed(unwrap(strings.Fields(strings.TrimLeft(text, "$ "))))
	return ok
}

// manualSyntax matches what manuals write, and a shell would misread: a prompt,
// <placeholders>, and a bare version bound, which would be a redirection. It
// also matches quoted text, in order to leave that alone.
var manualSyntax = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)'[^'\n]*'|"[^"\n]*"|^ *\$ |<\w[\w ./|-]*>|[\w\]][<>]=?\d[\d.]*`)
})

// commands reads shell commands as a manual has them.
func commands(text string) (facts []Fact) {
	if strings.ContainsAny(text, "<>") || strings.Contains(text, "$ ") {
		text = manualSyntax().ReplaceAllStringFunc(text, func(match string) string {
			switch {
			case strings.HasSuffix(match, "$ "):
				return ""
			case match[0] == '"' || match[0] == '\'':
				return match
			case match[0] == '<':
				return "${_}"
			}
			return "'" + match + "'"
		})
	}
	facts, err := parseShell(text, 0)
	if err != nil && strings.Contains(text, "\n") {
		// Output or prose stands between the commands.
		for i, line := range strings.Split(text, "\n") {
			found, _ := parseShell(strings.TrimSuffix(line, `\`), 0)
			facts = append(facts, embedded(found, i+1, false)...)
		}
	}
	// An unknown command is mostly output, and a variable a placeholder. `export KEY=...` tells the reader to set one.
	for i, f := range facts {
		if f.Kind == Definition && names.Secret(f.Name) && strings.Contains(text, "export "+f.Name+"=") {
			facts[i].Kind = Variable
		}
	}
	return slices.DeleteFunc(facts, func(f Fact) bool {
		return f.Kind == Program && !f.Guessed && !knownProgram(f.Name) || f.Kind == Variable && !names.Secret(f.Name)
	})
}

// alsoWords are programs whose names, alone in a code span, mostly mean something else.
var alsoWords = []string{"file", "go", "make", "strings", "tree", "patch", "convert", "dot", "node", "parallel", "zip", "fd", "black", "java", "ruby", "php", "claude", "codex"}

// prose reads a line outside the code blocks.
func prose(line string, number int) (facts []Fact) {
	if !strings.Contains(line, "`") && !strings.Contains(line, "install") {
		return nil
	}
	for i, part := range strings.Split(line, "`") {
		first, _, _ := strings.Cut(part, " ")
		switch isCode := i%2 == 1; {
		case isCode && startsInstaller(part):
			facts = append(facts, embedded(commands(part), number, false)...)
		case isCode && knownProgram(first) && (first != part || !slices.Contains(alsoWords, first)):
			facts = append(facts, Fact{Kind: Program, Name: unwrap([]string{first})[0], Line: number, Time: Later, Optional: true})
		default:
			// With no code span to end it, a line counts as far as it names well-known packages.
			sure := !isCode
			for _, f := range mentions(part, number) {
				sure = sure && (f.Kind == Pip && names.KnownPip(f.Name) || f.Kind == NPM && names.KnownNPM(f.Name))
				f.Mention = !sure
				facts = append(facts, f)
			}
		}
	}
	return facts
}
