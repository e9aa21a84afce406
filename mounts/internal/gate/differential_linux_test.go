package gate

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/budget"
	"skilld/sandbox"
)

var (
	operationCount = flag.Int("operations", 20000, "how many operations TestDifferential runs")
	seed           = flag.Uint64("seed", 1, "the seed of TestDifferential")
)

// roundLength operations share one list of rules, one folder and one sandbox.
const roundLength = 1000

type operation struct {
	Kind, Path, To, Text string
	Mode                 uint32
	Around               bool // on the host's folder, not through the gate
}

type outcome struct {
	Errno syscall.Errno
	Text  string
}

func describeFile(kind byte, mode uint32, size int) string {
	if kind == 'd' {
		size = 0
	}
	return fmt.Sprintf("%c %o %d", kind, mode, size)
}

// perform carries out an operation on the folder at root, which stands for /w.
func perform(root string, o operation) outcome {
	p, to := root+strings.TrimPrefix(o.Path, "/w"), root+strings.TrimPrefix(o.To, "/w")
	var text string
	var err error
	switch o.Kind {
	case "append", "read", "update", "list":
		text, err = performOpen(p, o)
	case "truncate":
		err = unix.Truncate(p, 0)
	case "chmod":
		err = unix.Chmod(p, o.Mode)
	case "stat":
		var st unix.Stat_t
		if err = unix.Lstat(p, &st); err == nil {
			kind := map[uint32]byte{unix.S_IFREG: 'f', unix.S_IFDIR: 'd', unix.S_IFLNK: 'l'}[st.Mode&unix.S_IFMT]
			text = describeFile(kind, st.Mode&0o777, int(st.Size))
		}
	case "touch":
		err = unix.Lutimes(p, nil)
	case "statfs":
		err = unix.Statfs(root, new(unix.Statfs_t))
	case "mkdir":
		err = unix.Mkdir(p, 0o700)
	case "symlink":
		err = unix.Symlink(o.Text, p)
	case "link":
		err = unix.Link(p, to)
	case "unlink":
		err = unix.Unlink(p)
	case "rmdir":
		err = unix.Rmdir(p)
	case "rename":
		err = unix.Rename(p, to)
	case "exchange":
		err = unix.Renameat2(unix.AT_FDCWD, p, unix.AT_FDCWD, to, unix.RENAME_EXCHANGE)
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return outcome{errno, text}
}

// performOpen makes only the system calls that the operation needs, unlike package os.
func performOpen(p string, o operation) (string, error) {
	flags := map[string]int{"append": os.O_WRONLY | os.O_CREATE | os.O_APPEND, "update": os.O_RDWR, "list": unix.O_DIRECTORY}
	fd, err := unix.Open(p, flags[o.Kind]|unix.O_CLOEXEC, 0o700)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	if o.Kind == "append" {
		_, err = unix.Write(fd, []byte(o.Text))
		return "", err
	}
	var buffer [4096]byte
	var parts []string
	for n := 1; n > 0 && err == nil; {
		if o.Kind == "list" {
			n, err = unix.Getdents(fd, buffer[:])
			_, _, parts = unix.ParseDirent(buffer[:max(n, 0)], -1, parts)
		} else {
			n, err = unix.Read(fd, buffer[:])
			parts = append(parts, string(buffer[:max(n, 0)]))
		}
	}
	if o.Kind == "list" {
		slices.Sort(parts)
		return strings.Join(parts, "/"), err
	}
	return strings.Join(parts, ""), err
}

// performAll is the sandbox's side of TestDifferential. To the gate, a change through
// the plain mount at /around is like one by any process of the host.
func performAll() {
	var operations []operation
	if err := gob.NewDecoder(os.Stdin).Decode(&operations); err != nil {
		log.Fatal(err)
	}
	var outcomes []outcome
	for _, o := range operations {
		root := "/w"
		if o.Around {
			root = "/around"
		}
		outcomes = append(outcomes, perform(root, o))
	}
	if err := gob.NewEncoder(os.Stdout).Encode(outcomes); err != nil {
		log.Fatal(err)
	}
}

func pick(rng *rand.Rand, choices ...string) string { return choices[rng.IntN(len(choices))] }

func randomRules(rng *rand.Rand) []string {
	var rules []string
	for range 1 + rng.IntN(5) {
		pattern := pick(rng, "/w", "/w", "/w/**", "/**")
		for range 1 + rng.IntN(2) {
			pattern += "/" + pick(rng, "a", "b", ".env", "*.key", "*", "[ab]", "?")
		}
		rules = append(rules, pick(rng, "allow", "deny", "deny")+" "+pick(rng, "r", "w", "rw")+" "+pattern+pick(rng, "", "/**"))
	}
	if rng.IntN(6) == 0 {
		rules = append(rules, "deny "+pick(rng, "r", "w", "rw")+" /**")
	}
	return rules
}

// randomOperation mostly names paths that exist, or that could be made.
func randomOperation(rng *rand.Rand, m *model, kinds []string) operation {
	existing := m.paths
	folder := func() string { // or a symlink; renames nest them deeper still
		for {
			if p := pick(rng, existing...); m.files[p].kind != 'f' && strings.Count(p, "/") <= 4 {
				return p
			}
		}
	}
	randomPath := func(percentNew int) string {
		switch n := rng.IntN(100); {
		case n < 5:
			return pick(rng, existing...) + "/" + pick(rng, modelNames...)
		case n < percentNew || len(existing) == 1:
			return folder() + "/" + pick(rng, modelNames...)
		}
		return pick(rng, existing[1:]...)
	}
	o := operation{Kind: pick(rng, kinds...), Path: randomPath(15)}
	switch o.Kind {
	case "append":
		o.Path, o.Text = randomPath(70), fmt.Sprint(rng.IntN(100))
	case "mkdir":
		o.Path = randomPath(95)
	case "symlink":
		o.Path, o.Text = randomPath(95), pick(rng, randomPath(15), pick(rng, modelNames...))
	case "chmod":
		o.Mode = 0o700 | rng.Uint32N(0o100)
	case "link", "rename":
		o.To = randomPath(80)
	case "exchange":
		o.To = randomPath(10)
	case "list":
		o.Path = pick(rng, o.Path, folder())
	}
	return o
}

var (
	scriptKinds = strings.Fields("append append read update truncate chmod list list stat stat mkdir mkdir symlink link unlink rmdir rename rename exchange")
	hostKinds   = strings.Fields("append append truncate chmod mkdir symlink link unlink rmdir rename rename exchange")
)

func TestDifferential(t *testing.T) {
	needFUSE(t)
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	var (
		mu      sync.Mutex
		tally   = map[string]int{}
		next    atomic.Int64
		workers sync.WaitGroup
	)
	rounds := (*operationCount + roundLength - 1) / roundLength
	for range 2 * runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for round := int(next.Add(1)) - 1; round < rounds && !t.Failed(); round = int(next.Add(1)) - 1 {
				t.Run(fmt.Sprint(round), func(t *testing.T) {
					counts := differentialRound(t, round)
					mu.Lock()
					defer mu.Unlock()
					for what, n := range counts {
						tally[what] += n
					}
				})
			}
		})
	}
	workers.Wait()
	t.Logf("%d rule lists: %v", tally["rounds"], tally)
	if tally["rounds"] < 20 {
		return
	}
	for _, kind := range scriptKinds {
		if tally[kind+" done"] == 0 || tally[kind+" denied"] == 0 {
			t.Errorf("%s was not both done and denied", kind)
		}
	}
	for _, kind := range hostKinds {
		if tally[kind+" by the host"] == 0 {
			t.Errorf("the host did no %s", kind)
		}
	}
}

func (m *model) loops(o operation) bool {
	_, errno := m.resolve(o.Path, followsLink(o.Kind))
	_, toErrno := m.resolve(cmp.Or(o.To, "/w"), false)
	return errno == syscall.ELOOP || toErrno == syscall.ELOOP
}

// script is a round's operations, with what the model says of each.
type script struct {
	ruled, free *model // the same files, under the rules and under none
	operations  []operation
	want        []outcome
	count       int // of those through the gate, without the waits for it
	// watched says that the kernel caches, and so learns of the host's changes a moment late.
	watched, behind bool
}

func (s *script) add(o operation, want outcome) {
	s.operations, s.want = append(s.operations, o), append(s.want, want)
}

// throughGate adds an operation. Only a stat may wait for the gate to catch up.
func (s *script) throughGate(o operation) {
	if o.Kind == "stat" && s.watched && s.behind {
		s.add(operation{Kind: "statfs"}, outcome{})
		s.behind = false
	}
	s.add(o, s.ruled.apply(o))
	s.count++
}

// onHost adds a change that no rule governs, unless it would fail.
func (s *script) onHost(o operation) {
	// The targets of symlinks are container paths.
	var errno, toErrno syscall.Errno
	if o.Path, errno = s.free.resolve(o.Path, followsLink(o.Kind)); o.To != "" {
		o.To, toErrno = s.free.resolve(o.To, false)
	}
	if errno != 0 || toErrno != 0 || s.free.apply(o).Errno != 0 {
		return
	}
	o.Around, s.behind = true, true
	s.add(o, outcome{})
	if !s.watched {
		return
	}
	// These two steps close the gaps that docs/mounts.md leaves to the expiry, which is off here.
	switch o.Kind {
	case "link": // raises no event for the first name
		s.add(operation{Kind: "touch", Path: o.Path, Around: true}, outcome{})
	case "unlink", "rmdir", "rename", "exchange": // the kernel keeps a name's kind until it is used
		for _, p := range []string{o.Path, o.To} {
			if p != "" {
				s.throughGate(operation{Kind: "stat", Path: p})
			}
		}
	}
}

func (g *Gate) performInSandbox(t *testing.T, operations []operation) (got []outcome) {
	var in, out bytes.Buffer
	must(t, gob.NewEncoder(&in).Encode(operations))
	around := []sandbox.Mount{{Source: g.Source, Target: "/around", Writable: true}}
	job{mount: g.mount(), more: around, role: "perform", args: []string{"/test"}, stdin: &in, stdout: &out}.run(t)
	must(t, gob.NewDecoder(&out).Decode(&got))
	return got
}

func differentialRound(t *testing.T, round int) (tally map[string]int) {
	rng := rand.New(rand.NewPCG(*seed, uint64(round)))
	rules := randomRules(rng)
	g := newGate(t, rules...)
	g.noPassthrough, g.cacheTime = round%2 == 1, time.Hour
	s := &script{free: newModel(), watched: true}
	// These rounds take four times the requests.
	switch round % 50 {
	case 1:
		g.Budget.watches = budget.NewPool(budget.Size{Most: 4, Shared: 100}).Account("")
	case 2:
		g.Budget.instances, s.watched = budget.NewPool(budget.Size{}).Account(""), false
	}

	for range 30 {
		o := randomOperation(rng, s.free, []string{"append", "mkdir"})
		if got, want := perform(g.Source, o), s.free.apply(o); got != want {
			t.Fatalf("on the host, %#v gave %v; want %v", o, got, want)
		}
	}
	s.ruled = s.free.under(rules)
	tally = map[string]int{"rounds": 1}
	for s.count < roundLength {
		if rng.IntN(6) == 0 {
			s.onHost(randomOperation(rng, s.free, hostKinds))
		}
		// A loop of symlinks takes forty requests, so a few will do.
		if o := randomOperation(rng, s.free, scriptKinds); !s.free.loops(o) || rng.IntN(20) == 0 {
			s.throughGate(o)
		}
	}
	tally["through the gate"] = s.count

	got := g.performInSandbox(t, s.operations)
	for i, o := range s.operations {
		switch {
		case got[i] != s.want[i]:
			t.Fatalf("under %q, operation %d gave %q; want %q. The last ones were:\n%#v", rules, i, got[i], s.want[i], s.operations[max(i-8, 0):i+1])
		case o.Around:
			tally[o.Kind+" by the host"]++
		case got[i].Errno == 0:
			tally[o.Kind+" done"]++
		case got[i].Errno == syscall.EACCES:
			tally[o.Kind+" denied"]++
		}
	}
	compareWithHost(t, s.free, g.Source)
	return tally
}

func compareWithHost(t *testing.T, m *model, root string) {
	found := 0
	must(t, filepath.WalkDir(root, func(hostPath string, _ fs.DirEntry, err error) error {
		p := "/w" + strings.TrimPrefix(hostPath, root)
		f := m.files[p]
		if found++; err != nil || f == nil {
			return errors.Join(err, fmt.Errorf("the host has %q, which the model lacks", p))
		}
		if got := perform(root, operation{Kind: "stat", Path: p}).Text; p != "/w" && got != describeFile(f.kind, f.mode, len(f.data)) {
			return fmt.Errorf("on the host, %q is %s; want %+v", p, got, f)
		}
		if f.kind == 'f' && perform(root, operation{Kind: "read", Path: p}).Text != f.data {
			return fmt.Errorf("on the host, %q does not hold %q", p, f.data)
		}
		return nil
	}))
	if found != len(m.files) {
		t.Errorf("the host has %d files; the model has %d", found, len(m.files))
	}
}
