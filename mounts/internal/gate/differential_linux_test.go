package gate

import (
	"bytes"
	"encoding/gob"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

var (
	operationCount = flag.Int("operations", 10000, "how many operations TestDifferential runs")
	seed           = flag.Uint64("seed", 1, "the seed of TestDifferential")
)

// roundLength operations share one list of rules, one folder and one sandbox.
const roundLength = 250

type operation struct {
	Kind, Path, To, Text string
	Mode                 uint32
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

func performOpen(p string, o operation) (string, error) {
	flags := map[string]int{"append": os.O_WRONLY | os.O_CREATE | os.O_APPEND, "update": os.O_RDWR, "list": unix.O_DIRECTORY}
	f, err := os.OpenFile(p, flags[o.Kind], 0o700)
	if err != nil {
		return "", err
	}
	defer f.Close()
	switch o.Kind {
	case "append":
		_, err = f.WriteString(o.Text)
		return "", err
	case "list":
		names, err := f.Readdirnames(-1)
		slices.Sort(names)
		return strings.Join(names, "/"), err
	}
	data, err := io.ReadAll(f)
	return string(data), err
}

// performAll is the sandbox's side of TestDifferential.
func performAll() {
	var operations []operation
	if err := gob.NewDecoder(os.Stdin).Decode(&operations); err != nil {
		log.Fatal(err)
	}
	var outcomes []outcome
	for _, o := range operations {
		outcomes = append(outcomes, perform("/w", o))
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
func randomOperation(rng *rand.Rand, m *model, kinds string) operation {
	existing := slices.Sorted(maps.Keys(m.files))
	folders := slices.DeleteFunc(slices.Clone(existing), func(p string) bool { return m.files[p].kind == 'f' })
	randomPath := func(percentNew int) string {
		switch n := rng.IntN(100); {
		case n < 5:
			return pick(rng, existing...) + "/" + pick(rng, modelNames...)
		case n < percentNew || len(existing) == 1:
			return pick(rng, folders...) + "/" + pick(rng, modelNames...)
		}
		return pick(rng, existing[1:]...)
	}
	o := operation{Kind: pick(rng, strings.Fields(kinds)...), Path: randomPath(15)}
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
		o.Path = pick(rng, o.Path, pick(rng, folders...))
	}
	return o
}

func TestDifferential(t *testing.T) {
	needFUSE(t)
	tally := map[string]int{}
	rounds := (*operationCount + roundLength - 1) / roundLength
	for round := range rounds {
		if !t.Run(fmt.Sprint(round), func(t *testing.T) { differentialRound(t, round, tally) }) {
			return
		}
	}
	t.Logf("%d operations: %v", rounds*roundLength, tally)
	for _, kind := range strings.Fields(allKinds) {
		if rounds >= 40 && (tally[kind+" done"] == 0 || tally[kind+" denied"] == 0) {
			t.Errorf("%s was not both done and denied", kind)
		}
	}
}

const allKinds = "append append read update truncate chmod list stat mkdir mkdir symlink link unlink rmdir rename rename exchange"

func differentialRound(t *testing.T, round int, tally map[string]int) {
	rng := rand.New(rand.NewPCG(*seed, uint64(round)))
	rules := randomRules(rng)
	g := newGate(t, rules...)
	g.noPassthrough = round%2 == 1

	// The host makes the first files, under no rules.
	m := &model{files: map[string]*modelFile{"/w": {kind: 'd'}}, closed: map[string]bool{}}
	for range 30 {
		o := randomOperation(rng, m, "append mkdir")
		if got, want := perform(g.Source, o), m.apply(o); got != want {
			t.Fatalf("on the host, %#v gave %v; want %v", o, got, want)
		}
	}
	clear(m.closed)
	for _, rule := range rules {
		m.rules = append(m.rules, strings.Fields(rule))
	}

	var operations []operation
	var want, got []outcome
	for range roundLength {
		o := randomOperation(rng, m, allKinds)
		operations, want = append(operations, o), append(want, m.apply(o))
	}
	var in, out bytes.Buffer
	must(t, gob.NewEncoder(&in).Encode(operations))
	job{mount: g.mount(), role: "perform", args: []string{"/test"}, stdin: &in, stdout: &out}.run(t)
	must(t, gob.NewDecoder(&out).Decode(&got))
	for i, o := range operations {
		if got[i] != want[i] {
			t.Fatalf("under %q, operation %d, %#v, gave %q; want %q", rules, i, o, got[i], want[i])
		}
		switch got[i].Errno {
		case 0:
			tally[o.Kind+" done"]++
		case syscall.EACCES:
			tally[o.Kind+" denied"]++
		}
	}
	compareWithHost(t, m, g.Source)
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
