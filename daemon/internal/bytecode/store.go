package bytecode

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxEntry = 256 << 20
	maxStore = 1 << 30
	maxIdle  = 7 * 24 * time.Hour
	// abandoned is the age of a draft that no compiler is filling, and of an empty scope that no run is about to mount.
	abandoned = 24 * time.Hour

	hookFile   = "sitecustomize.py"
	recordFile = "entry.json"
	draftsDir  = "drafts"
)

// store is the folder of one version of the format:
//
//	SCOPE/ENTRY/entry.json         a record; its date is that of the last use
//	SCOPE/ENTRY/sitecustomize.py   absent if there is no bytecode
//	SCOPE/ENTRY/PATH               the file that Python would keep at PATH
//	drafts/NAME                    an entry that is being made
type store string

func storeIn(state string) store { return store(filepath.Join(state, "bytecode", "v1")) }

// entry is the bytecode of one skill or image, for one interpreter.
type entry struct {
	scope, name  string // with no name, it stands for the scope alone
	target       string // of the scope's mount
	ofSkill      bool
	python       string
	image, conda string // a digest, and a set's id
}

func (e *entry) dir() string { return filepath.Join(e.scope, e.name) }

type record struct {
	Digest string `json:"digest"` // of what it was made from
	Size   int64  `json:"size"`
}

func (s store) path(parts ...string) string {
	return filepath.Join(append([]string{string(s)}, parts...)...)
}

// open returns a scope's folder, as a mount needs it.
func (s store) open(scope string) (string, error) {
	dir := s.path(scope)
	err := errors.Join(os.MkdirAll(s.path(draftsDir), 0o700), os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755), os.Chtimes(dir, time.Now(), time.Now()))
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// find returns the folder of an entry's scope, if the entry has bytecode.
func (s store) find(e *entry) (scope string) {
	if _, err := os.Stat(s.path(e.dir(), hookFile)); err == nil {
		scope, _ = filepath.EvalSymlinks(s.path(e.scope))
	}
	return scope
}

func (s store) read(dir string) (r record) {
	data, _ := os.ReadFile(s.path(dir, recordFile))
	_ = json.Unmarshal(data, &r) // a damaged entry is made again
	return r
}

// renew reports whether an entry is up to date, and notes its use.
func (s store) renew(e *entry, digest string) bool {
	return s.read(e.dir()).Digest == digest && os.Chtimes(s.path(e.dir(), recordFile), time.Now(), time.Now()) == nil
}

// remove takes the hook first, so that no run is pointed to half an entry.
func (s store) remove(dir string) error {
	if err := os.Remove(s.path(dir, hookFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(s.path(dir))
}

// put replaces an entry with the files that a compiler writes.
func (s store) put(e *entry, digest string, compile func(io.Writer) error) error {
	if _, err := s.open(e.scope); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(s.path(draftsDir), "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	d := &draft{dir: dir}
	output, w := io.Pipe()
	compiled := make(chan error)
	go func() {
		err := compile(w)
		w.Close()
		compiled <- err
	}()
	err = d.unpack(bufio.NewReader(output))
	output.Close()
	if err = cmp.Or(<-compiled, err); err != nil {
		return err
	}
	// The first file is the hook's own bytecode.
	if d.files > 1 {
		err = d.write(hookFile, strings.NewReader(hook), int64(len(hook)))
	}
	data, _ := json.Marshal(record{Digest: digest, Size: d.size}) // text always can be
	if err = errors.Join(err, os.WriteFile(filepath.Join(dir, recordFile), data, 0o600), s.remove(e.dir())); err != nil {
		return err
	}
	// Another skilld may have been quicker.
	if err := os.Rename(dir, s.path(e.dir())); err != nil && !os.IsExist(err) {
		return err
	}
	return nil
}

// draft holds only folders and regular files, all of which skilld wrote itself.
type draft struct {
	dir   string
	files int
	size  int64
}

// unpack reads what compile.py describes. Output that breaks off keeps its whole files.
func (d *draft) unpack(r *bufio.Reader) error {
	field := func() string {
		text, _ := r.ReadSlice(0)
		return strings.TrimSuffix(string(text), "\x00")
	}
	for {
		name := field()
		size, err := strconv.ParseInt(field(), 10, 32)
		if _, more := r.Peek(1); errors.Is(more, io.EOF) {
			return nil
		}
		if err != nil || size < 0 || !path.IsAbs(name) || path.Clean(name) != name || path.Ext(name) != ".pyc" || d.size+size > maxEntry {
			return fmt.Errorf("the compiler gave %.200q, which is no bytecode or is too much", name)
		}
		if err := d.write(name, r, size); errors.Is(err, io.EOF) {
			return os.Remove(filepath.Join(d.dir, name))
		} else if err != nil {
			return err
		}
	}
}

func (d *draft) write(name string, content io.Reader, size int64) error {
	const block = 4096
	name = filepath.Join(d.dir, name)
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	// The sandbox's user may be another, and the umask may be strict.
	for dir := filepath.Dir(name); dir != filepath.Dir(d.dir); dir = filepath.Dir(dir) {
		if err := os.Chmod(dir, 0o755); err != nil {
			return err
		}
	}
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.CopyN(file, content, size); err != nil {
		return err
	}
	d.files, d.size = d.files+1, d.size+size+block
	// Python trusts the rest of a file whose header is right, which a crash must not leave cut short.
	return errors.Join(file.Chmod(0o644), file.Sync())
}

// sweep keeps the entries that were used last, as far as there is room.
func (s store) sweep(room int64) (err error) {
	age := func(parts ...string) time.Duration {
		info, err := os.Stat(s.path(parts...))
		if err != nil {
			return maxIdle + 1
		}
		return time.Since(info.ModTime())
	}
	type found struct {
		dir  string
		idle time.Duration
	}
	var entries []found
	scopes, _ := os.ReadDir(s.path())
	for _, scope := range scopes {
		items, _ := os.ReadDir(s.path(scope.Name()))
		for _, item := range items {
			if dir := filepath.Join(scope.Name(), item.Name()); scope.Name() != draftsDir {
				entries = append(entries, found{dir, age(dir, recordFile)})
			} else if age(dir) > abandoned {
				err = errors.Join(err, s.remove(dir))
			}
		}
		if len(items) == 0 && age(scope.Name()) > abandoned {
			_ = os.Remove(s.path(scope.Name())) // it may have an entry by now
		}
	}
	slices.SortFunc(entries, func(a, b found) int { return cmp.Compare(a.idle, b.idle) })
	for _, e := range entries {
		if room -= s.read(e.dir).Size; room < 0 || e.idle > maxIdle {
			err = errors.Join(err, s.remove(e.dir))
		}
	}
	return err
}
