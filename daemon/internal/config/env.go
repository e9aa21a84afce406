package config

import (
	"strings"

	"gopkg.in/yaml.v3"
)

const maxVariables = 256

// Variable is one entry of `env`.
type Variable struct {
	Name, Value string
	Position
}

// env takes each value as it is written, so 1.10 and no stay text.
func (d *decoder) env(v value) (env []Variable) {
	entries, _ := d.entries(v)
	if len(entries) > maxVariables {
		d.fail(v, "has more than %d variables", maxVariables)
		return nil
	}
	for _, e := range entries {
		switch n := d.expect(e.value, yaml.ScalarNode, `its text, or "" for an empty one`); {
		case n == nil:
		case len(n.Value) > maxText:
			d.fail(e.value, "is longer than %d bytes", maxText)
		case strings.ContainsAny(n.Value, "\x00\ufffd"):
			d.fail(e.value, "has a NUL, or bytes that are not UTF-8; save the file as UTF-8")
		default:
			env = append(env, Variable{Name: e.name, Value: n.Value, Position: d.at(e.key)})
		}
	}
	return env
}
