package cases

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"skilld/client"
	"skilld/internal/regular"
	"skilld/internal/text"
	"skilld/internal/yamlfile"
	"skilld/mounts"
	"skilld/policy"
)

const maxFileSize = 1 << 20

// load reads a cases file of a skill. With any problem, there is no case.
func load(skill *os.Root, name string) ([]testCase, []yamlfile.Mistake) {
	data, err := readFile(skill, name, maxFileSize)
	if err != nil {
		return nil, []yamlfile.Mistake{{Text: err.Error()}}
	}
	r := &reader{skill: skill}
	var all []testCase
	if root := r.document(string(text.Decode(data))); root != nil {
		r.fields(root, "the file", keys{
			"version": func(n *yaml.Node) {
				if version, ok := r.text(n); ok && version != "1" {
					r.fail(n, "this skilld reads version 1, not %.20q", version)
				}
			},
			"cases": func(n *yaml.Node) { all = r.cases(n) },
		}, "cases")
	}
	if len(r.problems) > 0 {
		slices.SortStableFunc(r.problems, func(a, b yamlfile.Mistake) int { return a.Line - b.Line })
		return nil, r.problems
	}
	return all, nil
}

func (r *reader) cases(list *yaml.Node) (all []testCase) {
	lines := map[string]int{}
	for _, n := range r.nonEmptyList(list, "a list of cases") {
		c := r.testCase(n)
		if first := lines[c.name]; first > 0 && c.name != "" {
			r.fail(n, "the case on line %d is also named %.80q", first, c.name)
		}
		lines[c.name] = c.line
		all = append(all, c)
	}
	return all
}

// nonEmptyList returns the items of a list, which would test nothing if it were empty.
func (r *reader) nonEmptyList(n *yaml.Node, what string) []*yaml.Node {
	if is(n, yaml.SequenceNode) && len(yamlfile.Unalias(n).Content) == 0 {
		r.fail(n, "expected %s, found an empty list", what)
	}
	return r.list(n, what)
}

func (r *reader) testCase(n *yaml.Node) testCase {
	c := testCase{line: n.Line}
	r.fields(n, "a case", keys{
		"name":   func(n *yaml.Node) { c.name = r.word(n) },
		"script": func(n *yaml.Node) { c.request.Script = r.word(n) },
		"args": func(n *yaml.Node) {
			for _, item := range r.list(n, `a list of arguments such as [--json, "a b"]`) {
				arg, _ := r.text(item)
				c.request.Args = append(c.request.Args, arg)
			}
		},
		"stdin": func(n *yaml.Node) { c.stdin = r.content(n) },
		"env": func(n *yaml.Node) {
			c.request.Env = map[string]string{}
			for _, p := range r.pairs(n, "a map of NAME: value") {
				c.request.Env[p.Key.Value], _ = r.text(p.Value)
			}
		},
		"files":  func(n *yaml.Node) { c.files = r.inputs(n) },
		"limits": func(n *yaml.Node) { c.request.Limits = r.limits(n) },
		"expect": func(n *yaml.Node) { c.expect = r.expectation(n) },
	}, "name", "script", "expect")
	return c
}

func (r *reader) content(n *yaml.Node) (c content) {
	if is(n, yaml.MappingNode) {
		r.fields(n, "content that is not in quotes", keys{"from": func(n *yaml.Node) { c = r.from(n) }})
	} else {
		c.text, _ = r.text(n)
	}
	return c
}

func (r *reader) from(n *yaml.Node) content {
	name := r.word(n)
	if name == "" {
		return content{}
	}
	if file, _, err := regular.Open(r.skill.OpenFile, name); err != nil {
		r.fail(n, "%v; a path starts at the skill's folder, as in tests/input.csv, and stays inside it", unreadable(name, err))
	} else {
		file.Close()
	}
	return content{from: name}
}

// place returns the container path of a file in the case's workspace.
func (r *reader) place(n *yaml.Node) string {
	given := r.word(n)
	name := path.Clean(given)
	if !path.IsAbs(name) {
		name = path.Join(mounts.WorkspaceDir, name)
	}
	folders := []string{mounts.WorkspaceDir, mounts.UploadsDir, mounts.OutputsDir}
	if given != "" && !slices.ContainsFunc(folders, func(dir string) bool { return strings.HasPrefix(name, dir+"/") }) {
		r.fail(n, "%.200q is not beneath any of %s", given, strings.Join(folders, ", "))
	}
	return name
}

func (r *reader) inputs(n *yaml.Node) (files []inputFile) {
	lines := map[string]int{}
	for _, p := range r.pairs(n, "a map such as {a.txt: hello, b.png: {from: tests/b.png}}") {
		file := inputFile{r.place(p.Key), r.content(p.Value)}
		if first := lines[file.path]; first > 0 {
			r.fail(p.Key, "line %d gives the same file", first)
		}
		lines[file.path] = p.Key.Line
		files = append(files, file)
	}
	return files
}

func (r *reader) limits(n *yaml.Node) (l client.Limits) {
	if is(n, yaml.MappingNode) && len(yamlfile.Unalias(n).Content) == 0 {
		return l
	}
	known := keys{}
	for key, into := range map[string]*client.Quantity{
		"timeout": &l.Timeout, "memory": &l.Memory, "cpus": &l.CPUs, "pids": &l.PIDs, "output": &l.Output, "disk": &l.Disk,
	} {
		known[key] = func(n *yaml.Node) {
			value, ok := r.text(n)
			if err := new(policy.Limits).Set(key, value); ok && err != nil {
				r.fail(n, "%.300s", err)
			}
			*into = client.Quantity(value)
		}
	}
	r.fields(n, "limits", known)
	return l
}

func (r *reader) expectation(n *yaml.Node) (e expectation) {
	r.fields(n, "expect", keys{
		"status": func(n *yaml.Node) {
			e.status = r.choice(n, client.StatusOK, client.StatusFailed, client.StatusTimeout, client.StatusOutOfMemory, client.StatusDiskLimit)
		},
		"exit_code": func(n *yaml.Node) {
			value, ok := r.text(n)
			code, err := strconv.ParseUint(value, 10, 8)
			if ok && err != nil {
				r.fail(n, "exit_code is a whole number from 0 to 255, not %.40q", value)
			}
			e.exitCode = new(int(code))
		},
		"stdout":          func(n *yaml.Node) { e.stdout.equals = new(r.content(n)) },
		"stderr":          func(n *yaml.Node) { e.stderr.equals = new(r.content(n)) },
		"stdout_contains": func(n *yaml.Node) { e.stdout.contains = r.parts(n) },
		"stderr_contains": func(n *yaml.Node) { e.stderr.contains = r.parts(n) },
		"files":           func(n *yaml.Node) { e.files = r.fileChecks(n) },
		"denials": func(n *yaml.Node) {
			for _, item := range r.list(n, "a list such as [{operation: read, path: .env}], or []") {
				e.denials = append(e.denials, r.denial(item))
			}
			e.noDenials = len(e.denials) == 0
		},
	})
	if e.status == "" && e.exitCode == nil {
		e.status = client.StatusOK
	}
	return e
}

// parts reads one text or a list of them. None may be empty: all output holds that.
func (r *reader) parts(n *yaml.Node) (parts []string) {
	items := []*yaml.Node{n}
	if is(n, yaml.SequenceNode) {
		items = r.nonEmptyList(n, "text to look for")
	}
	for _, item := range items {
		part := r.word(item)
		// `stdout_contains: issue #5` would look for "issue" alone, and still pass.
		if comment := item.LineComment; item.Style == 0 && len(comment) > 1 && comment[1] != ' ' {
			r.fail(item, "YAML takes %.40q for a comment; put the text in quotes", comment)
		}
		parts = append(parts, part)
	}
	return parts
}

func (r *reader) fileChecks(n *yaml.Node) (checks []fileCheck) {
	const what = "a list of paths, or a map from path to content"
	if is(n, yaml.SequenceNode) {
		for _, item := range r.nonEmptyList(n, what) {
			checks = append(checks, fileCheck{path: r.place(item)})
		}
		return checks
	}
	for _, p := range r.pairs(n, what) {
		check := fileCheck{path: r.place(p.Key)}
		if is(p.Value, yaml.MappingNode) {
			r.fields(p.Value, "an expected file", keys{
				"from":     func(n *yaml.Node) { check.equals = new(r.from(n)) },
				"contains": func(n *yaml.Node) { check.contains = r.parts(n) },
				"exists":   func(n *yaml.Node) { check.absent = r.choice(n, "true", "false") == "false" },
			})
		} else {
			check.equals = new(r.content(p.Value))
		}
		if check.absent && (check.equals != nil || check.contains != nil) {
			r.fail(p.Key, "a file with `exists: false` has no content to check")
		}
		checks = append(checks, check)
	}
	if is(n, yaml.MappingNode) && len(yamlfile.Unalias(n).Content) == 0 {
		r.fail(n, "expected %s, found an empty map", what)
	}
	return checks
}

func (r *reader) denial(n *yaml.Node) (d client.Denial) {
	r.fields(n, "a denial", keys{
		"operation": func(n *yaml.Node) { d.Operation = r.choice(n, string(policy.Read), string(policy.Write)) },
		"path": func(n *yaml.Node) {
			if d.Path = path.Clean(r.word(n)); !path.IsAbs(d.Path) {
				d.Path = path.Join(mounts.WorkspaceDir, d.Path)
			}
		},
	})
	return d
}
