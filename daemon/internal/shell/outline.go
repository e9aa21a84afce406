package shell

import (
	"errors"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Outline is all that bash itself would start and write for a command.
type Outline struct {
	Commands []Simple
	// Writes is set by a redirection to a file.
	Writes bool
}

// Simple is one start of a program, a builtin or a script.
type Simple struct {
	Text string // as it was written
	// Words has its words without their quotes, and a space between them. A NUL stands
	// for a space inside a word, and for a word that bash would expand.
	Words string
}

// OutlineOf lists the simple commands in a command, those in substitutions too. Its
// error completes the words "it has", for syntax by which bash could start others.
func OutlineOf(command string) (outline Outline, err error) {
	parseErr := parse(command, func(file *syntax.File) {
		syntax.Walk(file, func(node syntax.Node) bool {
			if err == nil {
				err = outline.add(node, command)
			}
			return err == nil
		})
	})
	if parseErr != nil {
		return Outline{}, parseErr
	}
	return outline, err
}

func (o *Outline) add(node syntax.Node, command string) error {
	switch node := node.(type) {
	case nil, *syntax.File, *syntax.Stmt, *syntax.BinaryCmd, *syntax.Subshell, *syntax.Block, *syntax.IfClause,
		*syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
	case *syntax.CallExpr:
		words := make([]string, len(node.Args))
		for i, word := range node.Args {
			value, err := literal(word)
			if words[i] = strings.ReplaceAll(value, " ", "\x00"); err != nil || value == "" {
				words[i] = "\x00"
			}
		}
		o.Commands = append(o.Commands, Simple{command[node.Pos().Offset():node.End().Offset()], strings.Join(words, " ")})
	case *syntax.Assign:
		return errors.New("an assignment")
	case *syntax.CmdSubst:
		if node.Backquotes || node.TempFile || node.ReplyVar {
			return errors.New("a substitution other than $(...)")
		}
	case *syntax.ParamExp:
		// Most operators evaluate a value as arithmetic or as a prompt, and so can run it.
		if text := command[node.Pos().Offset():node.End().Offset()]; node.Param == nil || text != "$"+node.Param.Value && text != "${"+node.Param.Value+"}" {
			return errors.New("an expansion other than $NAME")
		}
	case *syntax.Redirect:
		return o.redirect(node)
	default:
		return errors.New("a loop, a function, a declaration, a test in [[ ]] or arithmetic")
	}
	return nil
}

func (o *Outline) redirect(r *syntax.Redirect) error {
	target, err := literal(r.Word)
	if err != nil && r.Op != syntax.WordHdoc {
		return errors.New("a redirection whose target is not spelled out")
	}
	if r.N != nil && strings.Trim(r.N.Value, "0123456789") != "" {
		return errors.New("an assignment")
	}
	switch r.Op {
	case syntax.Hdoc, syntax.DashHdoc:
		_, err = hereDocument(r)
		if err != nil {
			return errors.New("a here-document that is not quoted, or does not end")
		}
	case syntax.RdrIn, syntax.DplIn, syntax.WordHdoc:
	case syntax.DplOut:
		// Bash expands the word of this one twice, if it is no descriptor.
		if strings.Trim(target, "0123456789-") != "" {
			return errors.New(">& before a file's name")
		}
	default:
		o.Writes = o.Writes || target != "/dev/null"
	}
	return nil
}
