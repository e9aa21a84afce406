package source

import (
	"slices"
	"strings"
)

// scope is what holds for all the statements of a block.
type scope struct {
	time           Time
	optional, dead bool
	// The rest tells what a handler does if an import here fails: the modules that
	// it imports instead, the names that it sets, and the package that it says to install.
	alternatives, flags []string
	advice              string
}

// maxFallbacks bounds a scope's alternatives and flags.
const maxFallbacks = 8

// pythonFile gathers a file's imports, and gives each token its scope.
type pythonFile struct {
	tokens
	facts []Fact
	// functions are those of the top level that have no decorator.
	functions map[string]*function
	called    []*function
	// flagged has the imports whose failure a name records, as indexes of facts. Checked
	// has the earliest time at which the code gives up because such a name is false.
	flagged map[string][]int
	checked map[string]Time
}

type function struct {
	*statement
	time    Time // of its earliest call
	givesUp bool
}

func (p *pythonFile) module() {
	top := statements(p.tokens)
	p.functions, p.flagged, p.checked = map[string]*function{}, map[string][]int{}, map[string]Time{}
	for n, s := range top {
		name := s.start + 1
		if p.is(s.start, "async") {
			name++
		}
		if p.is(name-1, "def") && (n == 0 || !p.is(top[n-1].start, "@")) {
			p.functions[p.at(name).text] = &function{statement: s, time: Later, givesUp: p.givesUp(s)}
		}
	}
	p.block(top, scope{})
	// What is called at the start is read again, and the earlier time counts.
	for ; len(p.called) > 0; p.called = p.called[1:] {
		p.untilArguments(p.called[0].body, scope{time: p.called[0].time})
	}
	for flag, time := range p.checked {
		for _, i := range p.flagged[flag] {
			p.facts[i].Optional, p.facts[i].Time = false, max(p.facts[i].Time, time)
		}
	}
}

// untilArguments takes a block of which only the start is sure to run: once a script
// has looked at its arguments, it may print its help and end.
func (p *pythonFile) untilArguments(block []*statement, sc scope) {
	end := slices.IndexFunc(block, func(s *statement) bool {
		return slices.ContainsFunc(p.tokens[s.start:s.last()], func(t token) bool {
			return t.kind == word && (t.text == "argv" || t.text == "return" || strings.HasSuffix(t.text, "_args") || strings.HasSuffix(t.text, "_arguments"))
		})
	}) + 1
	if end == 0 {
		end = len(block)
	}
	for end < len(block) && p.isAny(block[end].start, "elif", "else", "except", "finally") {
		end++
	}
	p.block(block[:end], sc)
	sc.time = Later
	p.block(block[end:], sc)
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
			p.noteCheck(s, outer.time)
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
		if inner.time == AsMain {
			p.untilArguments(s.body, inner)
		} else {
			p.block(s.body, inner)
		}
	}
}

// enter gives a statement's own tokens their scope, and notes what it calls at the start.
func (p *pythonFile) enter(s *statement, sc scope) {
	for i := s.start; i < s.end; i++ {
		t := &p.tokens[i]
		if p.is(i, "lambda") {
			sc.time = Later
		}
		t.time, t.optional, t.dead = sc.time, sc.optional, sc.dead
		if sc.time == Later || sc.optional || sc.dead || t.kind != word || !p.is(i+1, "(") || p.isAny(i-1, ".", "def") {
			continue
		}
		if f := p.functions[t.text]; f != nil && sc.time < f.time {
			f.time, p.called = sc.time, append(p.called, f)
		}
	}
	// A string that stands alone is documentation.
	if p.tokens[s.start].kind == str && s.end == s.start+1 {
		p.tokens[s.start].dead = true
	}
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
		p.has(s.start, s.end, "platform", "os", "system") && p.has(s.start, s.end, "win32", "win", "nt", "Windows", "windows", "darwin", "Darwin") &&
			!p.has(s.start, s.end, "linux", "Linux"):
		// Scripts run on Linux, and under no type checker.
		then.dead, otherwise.dead = outer.dead || !negated, outer.dead || negated
	case p.has(s.start, s.end, "version_info", "find_spec"):
		then.time, otherwise.time, then.optional, otherwise.optional = Later, Later, true, true
	default:
		then.time, otherwise.time = Later, Later
	}
	return then, otherwise
}

// noteCheck looks for `if not NAME` or `if NAME is None`, and a body that gives up.
func (p *pythonFile) noteCheck(s *statement, time Time) {
	if p.has(s.start, s.end, "and") || !p.givesUp(s) {
		return
	}
	for i := s.start + 1; i < s.end; i++ {
		isCheck := p.is(i-1, "not") && p.isAny(i+1, ":", "or") || p.is(i+1, "is", "None")
		if p.tokens[i].kind != word || !isCheck {
			continue
		}
		if earliest, seen := p.checked[p.tokens[i].text]; !seen || time < earliest {
			p.checked[p.tokens[i].text] = time
		}
	}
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
		if p.has(handler.start, handler.end, "ImportError", "ModuleNotFoundError") || catchesAll && deliberate {
			return p.handled(try, handler, sc)
		}
	}
	return sc
}

func (p *pythonFile) handled(try, handler *statement, sc scope) scope {
	sc.alternatives, sc.flags, sc.advice = nil, nil, ""
	if len(try.body) == 1 {
		var advised []Fact
		for i := handler.end; i < handler.last(); i++ {
			advised = append(advised, mentions(p.tokens[i].text, 0)...)
		}
		if len(advised) == 1 && advised[0].Kind == Pip {
			sc.advice = advised[0].Name
		}
	}
	if p.givesUp(handler) {
		return sc
	}
	for _, s := range handler.body[:min(len(handler.body), maxFallbacks)] {
		// A handler may try once more.
		if p.is(s.start, "try") && len(s.body) > 0 {
			s = s.body[0]
		}
		if modules := p.imported(s); len(modules) > 0 && isModule(modules[0].Name) {
			sc.alternatives = append(sc.alternatives, modules[0].Name)
		} else if p.is(s.start+1, "=") {
			sc.flags = append(sc.flags, p.tokens[s.start].text)
		}
	}
	// With alternatives, it depends on what those are.
	sc.optional = sc.optional || sc.alternatives == nil
	return sc
}

// givesUp reports whether a block ends the program, or installs what was missing.
func (p *pythonFile) givesUp(block *statement) bool {
	return slices.ContainsFunc(block.body, func(s *statement) bool {
		i := s.start
		if f := p.functions[p.tokens[i].text]; f != nil && f.givesUp && p.is(i+1, "(") {
			return true
		}
		return p.isAny(i, "raise", "exit", "quit", "die", "fail", "fatal", "abort") || p.is(i, "return") && p.isAny(i+1, "1", "2") ||
			p.is(i+1, ".") && p.isAny(i+2, "exit", "_exit") || p.is(i, "parser", ".", "error") ||
			p.isAny(i, "subprocess", "os") && p.has(i, s.end, "pip", "system")
	})
}
