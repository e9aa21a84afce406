package source

import "strings"

// Python reads a module, whose lines end in LF.
func Python(src string) []Fact { return lex(src, (*lexer).python, readPython) }

func readPython(ts tokens) []Fact {
	p := &pythonFile{tokens: ts}
	p.module()
	for i, t := range p.tokens {
		if t.kind != word || t.dead || !p.is(i+1, "(") {
			continue
		}
		if name, ok := p.literal(i + 2); ok && p.isAny(i, "import_module", "__import__", "importorskip") && p.isAny(i+3, ")", ",") && isModule(name) {
			f := p.fact(PythonImport, name, i)
			f.Optional = f.Optional || t.text == "importorskip"
			p.facts = append(p.facts, f)
		}
	}
	return append(p.facts, uses(p.tokens)...)
}

func isModule(name string) bool { return name != "" && strings.Trim(name, alnum+"_.") == "" }

func (p *pythonFile) imports(s *statement, sc scope) {
	if sc.dead {
		return
	}
	for _, f := range p.imported(s) {
		if !isModule(f.Name) {
			continue
		}
		f.Alternatives, f.Spec = sc.alternatives, sc.advice
		for _, flag := range sc.flags {
			p.flagged[flag] = append(p.flagged[flag], len(p.facts))
		}
		p.facts = append(p.facts, f)
	}
}

// imported returns the modules of an import statement, and none for any other.
func (p *pythonFile) imported(s *statement) (facts []Fact) {
	if p.is(s.start, "import") {
		for i := s.start; i < s.end; i++ {
			if i == s.start || p.is(i, ",") {
				name, _ := p.dotted(i+1, s.end)
				facts = append(facts, p.fact(PythonImport, name, s.start))
			}
		}
		return facts
	}
	if !p.is(s.start, "from") {
		return nil
	}
	name, i := p.dotted(s.start+1, s.end)
	if !p.is(i, "import") {
		return nil
	}
	f := p.fact(PythonImport, name, s.start)
	for i++; i < s.end; i++ {
		if p.tokens[i].kind == word && p.isAny(i-1, "import", ",", "(") {
			f.Members = append(f.Members, p.tokens[i].text)
		}
	}
	return []Fact{f}
}

// dotted returns the module's name at i, and the index after it.
func (p *pythonFile) dotted(i, end int) (string, int) {
	var name strings.Builder
	for start := i; i < end && (p.is(i, ".") || p.tokens[i].kind == word && !p.is(i, "import") && (i == start || p.is(i-1, "."))); i++ {
		name.WriteString(p.tokens[i].text)
	}
	return name.String(), i
}
