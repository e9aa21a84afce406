package source

import "slices"

// statement is a Python statement, whose own tokens are those from start to end.
type statement struct {
	start, end int
	body       []*statement
}

// last returns the index after the statement and its body.
func (s *statement) last() int {
	for len(s.body) > 0 {
		s = s.body[len(s.body)-1]
	}
	return s.end
}

// maxIndents is Python's own limit.
const maxIndents = 100

// statements nests the statements by their indentation.
func statements(ts tokens) []*statement {
	type level struct {
		indent int32
		*statement
	}
	stack := []level{{-1, &statement{}}}
	for i := 0; i < len(ts); {
		indent := max(ts[i].indent, 0)
		for stack[len(stack)-1].indent >= indent {
			stack = stack[:len(stack)-1]
		}
		// One line can hold a header, and statements between semicolons.
		for first := true; i < len(ts) && (first || ts[i].indent < 0); first = false {
			s := &statement{start: i}
			header := first && ts.isAny(i, "if", "elif", "else", "try", "except", "finally", "for", "while", "with", "def", "async", "class", "match", "case")
			for i = ts.next(i); i < len(ts) && ts[i].indent < 0 && !ts.is(i, ";") && (!header || !ts.is(i, ":")); {
				i = ts.next(i)
			}
			s.end = i
			parent := stack[len(stack)-1]
			parent.body = append(parent.body, s)
			if ts.is(i, ":") && header && len(stack) < maxIndents {
				stack = append(stack, level{indent, s})
			}
			if ts.isAny(i, ";", ":") && ts[i].indent < 0 {
				i++
			}
		}
	}
	return stack[0].body
}

// scope is what holds for all the statements of a block.
type scope struct {
	time           Time
	optional, dead bool
	// alternatives are what a handler imports if an import here fails.
	alternatives []string
}

// pythonFile gathers a file's imports, and gives each token its scope.
type pythonFile struct {
	tokens
	facts []Fact
}

func (p *pythonFile) block(block []*statement, outer scope) {
	// chain is the scope of the `if` or `try` that the next clause belongs to.
	chain := outer
	for n, s := range block {
		p.enter(s, outer)
		inner := outer
		switch i := s.start; {
		case p.is(i, "import"), p.is(i, "from"):
			p.imports(s, outer)
		case p.is(i, "def"), p.is(i, "async", "def"):
			inner = scope{time: Later, optional: outer.optional, dead: outer.dead}
		case p.is(i, "if"):
			inner, chain = p.branches(s, outer)
		case p.is(i, "elif"):
			inner, chain = p.branches(s, chain)
		case p.is(i, "try"):
			inner = p.tried(s, block[n+1:], outer)
			chain = inner
		case p.is(i, "else"):
			inner = chain
		case p.is(i, "except"):
			inner.time, inner.optional = Later, true
		case p.is(i, "with"):
			inner.optional = inner.optional || p.has(s.start, s.end, "suppress")
		case p.isAny(i, "for", "while", "case"):
			inner.time = Later
			chain = inner
		}
		p.block(s.body, inner)
	}
}

func (p *pythonFile) enter(s *statement, sc scope) {
	for i := s.start; i < s.end; i++ {
		t := &p.tokens[i]
		if p.is(i, "lambda") {
			sc.time = Later
		}
		t.time, t.optional, t.dead = sc.time, sc.optional, sc.dead
	}
	// A string that stands alone is documentation.
	if p.tokens[s.start].kind == str && s.end == s.start+1 {
		p.tokens[s.start].dead = true
	}
}

// has reports whether any token in a range, be it a string, has one of these texts.
func (ts tokens) has(from, to int, texts ...string) bool {
	return slices.ContainsFunc(ts[from:to], func(t token) bool { return slices.Contains(texts, t.text) })
}

// branches returns the scopes in which a condition is true and false.
func (p *pythonFile) branches(s *statement, outer scope) (then, otherwise scope) {
	then, otherwise = outer, outer
	negated := p.has(s.start, s.end, "not", "!=")
	switch {
	case p.has(s.start, s.end, "__main__") && !negated:
		then.time, otherwise.time = max(outer.time, AsMain), Later
	case p.has(s.start, s.end, "or", "and"):
		then.time, otherwise.time = Later, Later
	case p.has(s.start, s.end, "TYPE_CHECKING"),
		p.has(s.start, s.end, "platform", "os", "system") && p.has(s.start, s.end, "win32", "win", "nt", "Windows", "windows", "darwin", "Darwin"):
		// Scripts run on Linux, and under no type checker.
		then.dead, otherwise.dead = outer.dead || !negated, outer.dead || negated
	case p.has(s.start, s.end, "version_info", "find_spec"):
		then.time, otherwise.time, then.optional, otherwise.optional = Later, Later, true, true
	default:
		then.time, otherwise.time = Later, Later
	}
	return then, otherwise
}

// tried returns the scope of a try's body. Imports are optional there if a handler
// catches their failure and goes on.
func (p *pythonFile) tried(try *statement, after []*statement, sc scope) scope {
	for _, handler := range after {
		if !p.is(handler.start, "except") {
			break
		}
		catchesAll := handler.end == handler.start+1 || p.has(handler.start, handler.end, "Exception", "BaseException")
		// A long try in a function is there to report any error, not to do without a module.
		deliberate := sc.time == OnLoad || len(try.body) <= 3
		if !p.has(handler.start, handler.end, "ImportError", "ModuleNotFoundError") && (!catchesAll || !deliberate) {
			continue
		}
		if p.givesUp(handler) {
			return sc
		}
		sc.alternatives = nil
		for _, s := range handler.body {
			if modules := p.imported(s); len(modules) > 0 && len(sc.alternatives) < maxAlternatives {
				sc.alternatives = append(sc.alternatives, modules[0].Name)
			}
		}
		sc.optional = sc.optional || sc.alternatives == nil
		break
	}
	return sc
}

const maxAlternatives = 8

// givesUp reports whether a handler ends the program, or installs what was missing.
func (p *pythonFile) givesUp(handler *statement) bool {
	return slices.ContainsFunc(handler.body, func(s *statement) bool {
		i := s.start
		return p.isAny(i, "raise", "exit", "quit", "die", "_die", "fail", "_fail", "fatal", "abort") ||
			p.is(i+1, ".") && p.isAny(i+2, "exit", "_exit") || p.isAny(i, "subprocess", "os") && p.has(i, s.end, "pip", "system")
	})
}
