package gate

import (
	"path"
	"slices"
	"strings"
	"syscall"
)

// model is a file system in a map, under the rules as docs/rules.md words them.
// It shares no code with the gate, the guard or the policy.
type model struct {
	*modelTree
	rules  [][]string // mode, operations, pattern
	closed map[string]bool
}

type modelTree struct {
	files map[string]*modelFile
	paths []string // sorted
}

func newModel() *model {
	return (&model{modelTree: &modelTree{map[string]*modelFile{"/w": {kind: 'd'}}, []string{"/w"}}}).under(nil)
}

// under returns a model of the same files under other rules.
func (m *model) under(rules []string) *model {
	other := &model{modelTree: m.modelTree, closed: map[string]bool{}}
	for _, rule := range rules {
		other.rules = append(other.rules, strings.Fields(rule))
	}
	return other
}

// set puts a file at p, or removes it if f is nil.
func (m *modelTree) set(p string, f *modelFile) {
	i, found := slices.BinarySearch(m.paths, p)
	if m.files[p] = f; f == nil {
		delete(m.files, p)
		m.paths = slices.Delete(m.paths, i, i+1)
	} else if !found {
		m.paths = slices.Insert(m.paths, i, p)
	}
}

type modelFile struct {
	kind byte // 'f', 'd' or 'l'
	data string
	mode uint32
}

var (
	// modelNames are those of the files.
	modelNames = []string{"a", "b", ".env", "x.key", "[\n\xff*"}
	// witnessNames has a name of each kind that the random patterns can tell apart.
	witnessNames = append([]string{"c"}, modelNames...)
)

func matchNames(pattern, names []string) bool {
	if len(pattern) == 0 {
		return len(names) == 0
	}
	if pattern[0] == "**" {
		return matchNames(pattern[1:], names) || (len(names) > 0 && matchNames(pattern, names[1:]))
	}
	if len(names) == 0 {
		return false
	}
	ok, _ := path.Match(pattern[0], names[0])
	return ok && matchNames(pattern[1:], names[1:])
}

func (m *model) may(op, p string) bool {
	for _, rule := range m.rules {
		if strings.Contains(rule[1], op) && matchNames(strings.Split(rule[2], "/"), strings.Split(p, "/")) {
			return rule[0] == "allow"
		}
	}
	return true
}

func (m *model) allowsBeneath(dir string, depth int) bool {
	return depth > 0 && slices.ContainsFunc(witnessNames, func(name string) bool {
		p := dir + "/" + name
		return m.may("r", p) || m.may("w", p) || m.allowsBeneath(p, depth-1)
	})
}

func (m *model) isSealed(dir string) bool {
	if _, known := m.closed[dir]; !known {
		m.closed[dir] = !m.allowsBeneath(dir, 4)
	}
	return m.closed[dir]
}

// resolve follows p to a path without symlinks, whose last name may be missing.
func (m *model) resolve(p string, followLast bool) (string, syscall.Errno) {
	at, rest := "/w", strings.Split(p, "/")[2:]
	for links := 0; len(rest) > 0; {
		if m.files[at] == nil {
			return "", syscall.ENOENT
		}
		if m.files[at].kind != 'd' {
			return "", syscall.ENOTDIR
		}
		next := at + "/" + rest[0]
		rest = rest[1:]
		f := m.files[next]
		if f != nil && m.isSealed(at) {
			return "", syscall.EACCES
		}
		if f == nil || f.kind != 'l' || (len(rest) == 0 && !followLast) {
			at = next
			continue
		}
		if links++; links > 40 {
			return "", syscall.ELOOP
		}
		target, absolute := strings.CutPrefix(f.data, "/w/")
		if absolute {
			at = "/w"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return at, 0
}

// tree returns what follows p in the paths of p and of all beneath it.
func (m *model) tree(p string) []string {
	var suffixes []string
	for _, other := range m.paths {
		if rest, ok := strings.CutPrefix(other, p); ok && (rest == "" || rest[0] == '/') {
			suffixes = append(suffixes, rest)
		}
	}
	return suffixes
}

func (m *model) mayMove(from, to string) bool {
	return !slices.ContainsFunc(m.tree(from), func(s string) bool {
		return !m.may("w", from+s) || !m.may("w", to+s) || (m.may("r", to+s) && !m.may("r", from+s))
	})
}

// check is one reason for which an operation fails. The first that holds wins.
type check struct {
	holds bool
	errno syscall.Errno
}

func firstOf(checks ...check) syscall.Errno {
	for _, c := range checks {
		if c.holds {
			return c.errno
		}
	}
	return 0
}

func followsLink(kind string) bool {
	return slices.Contains([]string{"append", "read", "update", "truncate", "chmod", "list"}, kind)
}

// apply carries out an operation and returns what the kernel should answer.
func (m *model) apply(o operation) outcome {
	if o.Kind == "rename" || o.Kind == "exchange" {
		return outcome{Errno: m.rename(o)}
	}
	p, errno := m.resolve(o.Path, followsLink(o.Kind))
	if errno != 0 {
		return outcome{Errno: errno}
	}
	f := m.files[p]
	isDir := f != nil && f.kind == 'd'
	missing, exists := check{f == nil, syscall.ENOENT}, check{f != nil, syscall.EEXIST}
	folder, notFolder := check{isDir, syscall.EISDIR}, check{!isDir, syscall.ENOTDIR}
	unreadable, unwritable := check{!m.may("r", p), syscall.EACCES}, check{!m.may("w", p), syscall.EACCES}

	errno = firstOf(map[string][]check{
		"append":   {folder, unwritable},
		"read":     {missing, unreadable, folder},
		"update":   {missing, folder, unwritable, unreadable},
		"truncate": {missing, folder, unwritable},
		"chmod":    {missing, unwritable},
		"list":     {missing, notFolder, unreadable},
		"stat":     {missing},
		"mkdir":    {exists, unwritable},
		"symlink":  {exists, unwritable},
		"link":     {missing},
		"unlink":   {missing, folder, unwritable},
		"rmdir":    {missing, notFolder, unwritable, {len(m.tree(p)) > 1, syscall.ENOTEMPTY}},
	}[o.Kind]...)
	if errno != 0 {
		return outcome{Errno: errno}
	}

	switch o.Kind {
	case "append":
		if f == nil {
			f = &modelFile{kind: 'f', mode: 0o700}
			m.set(p, f)
		}
		f.data += o.Text
	case "read", "update":
		return outcome{Text: f.data}
	case "truncate":
		f.data = ""
	case "chmod":
		f.mode = o.Mode
	case "list":
		var names []string
		for _, s := range m.tree(p) {
			if strings.Count(s, "/") == 1 && m.may("r", p+s) {
				names = append(names, s[1:])
			}
		}
		return outcome{Text: strings.Join(names, "/")}
	case "stat":
		return outcome{Text: describeFile(f.kind, f.mode, len(f.data))}
	case "mkdir":
		m.set(p, &modelFile{kind: 'd', mode: 0o700})
	case "symlink":
		m.set(p, &modelFile{kind: 'l', data: o.Text, mode: 0o777})
	case "link":
		return outcome{Errno: m.link(p, o.To)}
	case "unlink", "rmdir":
		m.set(p, nil)
	}
	return outcome{}
}

func (m *model) link(from, to string) syscall.Errno {
	to, errno := m.resolve(to, false)
	errno = firstOf(
		check{errno != 0, errno},
		check{m.files[to] != nil, syscall.EEXIST},
		check{m.files[from].kind == 'd', syscall.EPERM},
		check{!m.mayMove(from, to), syscall.EACCES})
	if errno == 0 {
		m.set(to, m.files[from])
	}
	return errno
}

func (m *model) rename(o operation) syscall.Errno {
	// The kernel finds both folders before it looks into either.
	for _, p := range []string{o.Path, o.To} {
		if _, errno := m.resolve(path.Dir(p)+"/absent", false); errno != 0 {
			return errno
		}
	}
	from, fromErrno := m.resolve(o.Path, false)
	to, toErrno := m.resolve(o.To, false)
	a, b, exchange := m.files[from], m.files[to], o.Kind == "exchange"
	errno := firstOf(
		check{fromErrno != 0, fromErrno},
		check{a == nil, syscall.ENOENT},
		check{toErrno != 0, toErrno},
		check{exchange && b == nil, syscall.ENOENT},
		check{strings.HasPrefix(to, from+"/") || (exchange && strings.HasPrefix(from, to+"/")), syscall.EINVAL},
		check{strings.HasPrefix(from, to+"/"), syscall.ENOTEMPTY})
	if errno != 0 || from == to {
		return errno
	}
	replaces := b != nil && !exchange
	errno = firstOf(
		check{replaces && a.kind == 'd' && b.kind != 'd', syscall.ENOTDIR},
		check{replaces && a.kind != 'd' && b.kind == 'd', syscall.EISDIR},
		check{!m.mayMove(from, to) || (exchange && !m.mayMove(to, from)), syscall.EACCES},
		check{replaces && len(m.tree(to)) > 1, syscall.ENOTEMPTY})
	if errno != 0 || a == b {
		return errno
	}
	moved := map[string]*modelFile{}
	take := func(from, to string) {
		for _, s := range m.tree(from) {
			moved[to+s] = m.files[from+s]
			m.set(from+s, nil)
		}
	}
	take(from, to)
	if exchange {
		take(to, from)
	}
	for p, f := range moved {
		m.set(p, f)
	}
	return 0
}
