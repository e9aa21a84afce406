package interpreter

import (
	"errors"
	"slices"
	"strings"
)

// viaEnv reads what follows env on a #! line. It leaves env out where it can,
// so that the sandbox sees, and can name, a missing interpreter.
func viaEnv(line string) (programs, args []string, err error) {
	env := alternatives("/usr/bin/env")
	for _, flag := range []string{"-S", "--split-string=", "--split-string"} {
		if rest, found := strings.CutPrefix(line, flag); found {
			line = strings.TrimSpace(rest)
			break
		}
	}
	// Options, variables and escapes are for env itself to work out.
	if strings.HasPrefix(line, "-") || strings.ContainsAny(line, `$\`) {
		return env, []string{"-S", line}, nil
	}
	words, err := split(line)
	if err != nil {
		return nil, nil, err
	}
	program := slices.IndexFunc(words, func(word string) bool { return !strings.Contains(word, "=") })
	if program < 0 || words[program] == "" {
		return nil, nil, errors.New("its #! line gives env no program to run")
	}
	programs = alternatives(words[program])
	if program == 0 {
		return programs, words[1:], nil
	}
	// env sets the variables, but can try only one program: take the likeliest.
	words[program] = programs[len(programs)-1]
	return env, words, nil
}

// split cuts a line into words as env -S does, with quotes and a closing comment.
func split(line string) ([]string, error) {
	var (
		words  []string
		word   strings.Builder
		inWord bool
		quote  rune
	)
	for _, c := range line + " " {
		switch {
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(c)
		case c == '"' || c == '\'':
			quote, inWord = c, true
		case c == '#' && !inWord:
			return words, nil
		case c != ' ' && c != '\t':
			word.WriteRune(c)
			inWord = true
		case inWord:
			words = append(words, word.String())
			word.Reset()
			inWord = false
		}
	}
	if quote != 0 {
		return nil, errors.New("its #! line has a quote that is not closed")
	}
	return words, nil
}
