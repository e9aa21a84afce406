package source

import (
	"errors"
	"path"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"skilld/internal/needs/names"
)

// maxShell bounds a shell script, whose syntax tree can be hundreds of times larger than its text.
const maxShell = 128 << 10

// A parser allocates nodes in batches, which are large beside a page's short commands.
var shellParsers = sync.Pool{New: func() any { return syntax.NewParser() }}

// Shell reads a bash script, whose lines end in LF.
func Shell(src string) ([]Fact, error) { return parseShell(src, 0) }

// shellFile gathers the facts of a script.
type shellFile struct {
	facts   []Fact
	nesting int
	// values has the text of each variable that the script sets to a URL or a script's path.
	values map[string]string
	read   map[string]bool // the variables that were expanded so far
	// insisted has the commands whose failure ends the script.
	insisted map[*syntax.Stmt]bool
}

func parseShell(src string, nesting int) ([]Fact, error) {
	if len(src) > maxShell {
		return nil, errors.New("a shell script can have 128 KiB")
	}
	parser := shellParsers.Get().(*syntax.Parser)
	file, err := parser.Parse(strings.NewReader(src), "")
	shellParsers.Put(parser)
	if err != nil {
		return nil, errors.New("skilld cannot read its syntax")
	}
	s := &shellFile{nesting: nesting, values: map[string]string{}, read: map[string]bool{}, insisted: map[*syntax.Stmt]bool{}}
	syntax.Walk(file, s.visit)
	// A script's own functions and variables are no need, whichever line defines them.
	defined := map[string]bool{}
	for _, f := range s.facts {
		defined[f.Name] = defined[f.Name] || f.Kind == Definition
	}
	return probedAreOptional(slices.DeleteFunc(s.facts, func(f Fact) bool { return (f.Kind == Program || f.Kind == Variable) && defined[f.Name] })), nil
}

func (s *shellFile) add(kind Kind, name string, at syntax.Node, optional bool) {
	s.facts = append(s.facts, Fact{Kind: kind, Name: name, Line: int(at.Pos().Line()), Time: Later, Optional: optional})
}

func (s *shellFile) visit(node syntax.Node) bool {
	switch n := node.(type) {
	case *syntax.FuncDecl:
		if n.Name != nil {
			s.add(Definition, n.Name.Value, n, false)
		}
	case *syntax.WordIter:
		s.add(Definition, n.Name.Value, n, false)
	case *syntax.Assign:
		s.assignment(n)
	case *syntax.ParamExp:
		if n.Param != nil && isVariable(n.Param.Value) && strings.Trim(n.Param.Value, upperCase) == "" {
			insists := n.Exp == nil || n.Exp.Op == syntax.ErrorUnset || n.Exp.Op == syntax.ErrorUnsetOrNull || n.Exp.Word == nil && names.Secret(n.Param.Value)
			// What follows the first use mostly relies on its check or default.
			if !s.read[n.Param.Value] || n.Exp != nil {
				s.add(Variable, n.Param.Value, n, !insists)
			}
			s.read[n.Param.Value] = true
		}
	case *syntax.IfClause:
		if len(n.Cond) == 1 && n.Cond[0].Negated && slices.ContainsFunc(n.Then, exits) {
			s.insisted[n.Cond[0]] = true
		}
	case *syntax.BinaryCmd:
		if n.Op == syntax.OrStmt && exits(n.Y) {
			s.insisted[n.X] = true
		}
	case *syntax.Stmt:
		if call, ok := n.Cmd.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			s.call(n, call)
		}
	}
	return true
}

func exits(stmt *syntax.Stmt) bool {
	switch cmd := stmt.Cmd.(type) {
	case *syntax.Block:
		return len(cmd.Stmts) > 0 && exits(cmd.Stmts[len(cmd.Stmts)-1])
	case *syntax.CallExpr:
		return len(cmd.Args) > 0 && slices.Contains([]string{"exit", "die", "fail", "fatal"}, cmd.Args[0].Lit())
	}
	return false
}

func (s *shellFile) assignment(n *syntax.Assign) {
	if n.Name == nil {
		return
	}
	// X="${X:-default}" still reads the caller's X.
	name, keeps := n.Name.Value, false
	if n.Value != nil {
		parts := n.Value.Parts
		if quoted, ok := parts[0].(*syntax.DblQuoted); ok && len(quoted.Parts) > 0 {
			parts = quoted.Parts
		}
		first, ok := parts[0].(*syntax.ParamExp)
		keeps = ok && first.Param != nil && first.Param.Value == name && first.Exp != nil
		if value := s.text(n.Value.Parts); len(value) <= maxConstant && (hostOf(value) != "" || isScript(value)) {
			s.values[name] = value
		}
	}
	if !keeps {
		s.add(Definition, name, n, false)
	}
}

// text returns a word, with a hole for each part that is not known.
func (s *shellFile) text(parts []syntax.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			text.WriteString(p.Value)
		case *syntax.SglQuoted:
			text.WriteString(p.Value)
		case *syntax.DblQuoted:
			text.WriteString(s.text(p.Parts))
		case *syntax.ParamExp:
			if p.Param != nil && s.values[p.Param.Value] != "" && len(parts) < 64 {
				text.WriteString(s.values[p.Param.Value])
			} else if p.Exp != nil && p.Exp.Op == syntax.DefaultUnsetOrNull && p.Exp.Word != nil && strings.HasPrefix(p.Exp.Word.Lit(), "http") {
				text.WriteString(p.Exp.Word.Lit())
			} else {
				text.WriteString(hole)
			}
		default:
			text.WriteString(hole)
		}
	}
	return text.String()
}

func (s *shellFile) call(stmt *syntax.Stmt, call *syntax.CallExpr) {
	var words []string
	for _, arg := range call.Args {
		words = append(words, s.text(arg.Parts))
	}
	name, last := words[0], words[len(words)-1]
	switch {
	case name == "which" || name == "type" || name == "hash" || name == "command" && len(words) > 1 && strings.EqualFold(words[1], "-v"):
		if kind := probed; len(words) > 1 && isProgram(last) && !names.BaseProgram(last) {
			if s.insisted[stmt] {
				kind = Program
			}
			s.add(kind, last, call, false)
		}
		return
	case name == "read" || name == "mapfile" || name == "readarray" || name == "getopts" || name == "printf" && slices.Contains(words, "-v"):
		for _, word := range words[1:] {
			s.add(Definition, word, call, false)
		}
	case name == "echo" || name == "printf":
		s.facts = append(s.facts, mentions(last, int(call.Pos().Line()))...)
	}
	facts := embedded(command(words, s.nesting), int(call.Pos().Line()), false)
	for _, redirect := range stmt.Redirs {
		if redirect.Hdoc == nil || s.nesting > 0 {
			continue
		}
		runs := func(program string) bool {
			return slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(path.Base(word), program) })
		}
		if line := int(redirect.Hdoc.Pos().Line()); runs("python") && !slices.ContainsFunc(words, isScript) {
			facts = append(facts, embedded(Python(s.text(redirect.Hdoc.Parts)), line, false)...)
		} else if name == "node" && !slices.ContainsFunc(words, isScript) {
			facts = append(facts, embedded(JavaScript(s.text(redirect.Hdoc.Parts)), line, false)...)
		}
	}
	s.facts = append(s.facts, facts...)
}
