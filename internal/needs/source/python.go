package source

import "strings"

// Python reads a module, whose lines end in LF.
func Python(src string) []Fact {
	p := &pythonFile{tokens: lexPython(src)}
	p.block(statements(p.tokens), scope{})
	for i, t := range p.tokens {
		if t.kind != word || t.dead || !p.is(i+1, "(") {
			continue
		}
		if name, ok := p.literal(i + 2); ok && (t.text == "import_module" || t.text == "__import__") && p.isAny(i+3, ")", ",") {
			p.facts = append(p.facts, p.fact(PythonImport, name, i))
		}
	}
	return p.facts
}

func (p *pythonFile) imports(s *statement, sc scope) {
	if sc.dead {
		return
	}
	for _, f := range p.imported(s) {
		f.Alternatives = sc.alternatives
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
