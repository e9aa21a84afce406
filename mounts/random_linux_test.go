package mounts

import (
	"io"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
)

// operate does one operation a line, and prints the outcome of each.
const operate = `
import errno, os, sys
def read(p): return open(p).read()
def write(p): open(p, "w").write("new")
def put(p):
    p = os.path.realpath(p)
    if os.path.isdir(os.path.dirname(p)): return write(p)
    made = []
    def make(d):
        if not os.path.isdir(os.path.dirname(d)): make(os.path.dirname(d))
        os.mkdir(d); made.append(d)
    try: make(os.path.dirname(p)); write(p)
    except OSError:
        for d in reversed(made): os.rmdir(d)
        raise
def ls(p): return ",".join(sorted(os.listdir(p)))
def stat(p): os.stat(p)
def delete(p): (os.rmdir if os.path.isdir(p) and not os.path.islink(p) else os.unlink)(p)
def chmod(p): os.chmod(p, 0o750)
def truncate(p): os.truncate(p, 1)
def rename(a, b):
    # The kernel answers a rename onto itself without asking the gate.
    if not (os.path.lexists(a) and os.path.lexists(b) and os.path.samestat(os.lstat(a), os.lstat(b))): os.rename(a, b)
mkdir, link, symlink = os.mkdir, os.link, os.symlink
for line in sys.stdin:
    op, *paths = line.split()
    try: print("ok", globals()[op](*paths) or "")
    except OSError as e: print(errno.errorcode[e.errno])
`

var randomRoots = []string{WorkspaceDir, WorkspaceDir, UploadsDir, OutputsDir, "/mnt/skills/p/s"}

func pick(r *rand.Rand, from ...string) string { return from[r.IntN(len(from))] }

func randomPath(r *rand.Rand) string {
	return path.Join(pick(r, randomRoots...), pick(r, "", "", "d", "d", "e", "far"), pick(r, "a", "b.key", "d", "n", "near", "far"))
}

func randomRules(r *rand.Rand, operations, tails []string) []string {
	var lines []string
	for range 1 + r.IntN(3) {
		lines = append(lines, pick(r, "allow ", "deny ", "deny ")+pick(r, operations...)+" "+
			pick(r, append(randomRoots, UserData, "")...)+pick(r, tails...))
	}
	return lines
}

func randomPlan(t *testing.T, lines []string, forceGate bool) (tree, *Plan) {
	h := newTree(t)
	for _, root := range []string{"state/w/work", "state/w/uploads", "state/w/outputs", "s"} {
		h.make(t, root+"/a", root+"/b.key", root+"/d/a", root+"/d/b.key", root+"/e/",
			root+"/near -> d/b.key", root+"/far -> "+UploadsDir+"/d")
	}
	return h, h.plan(t, Layout{Skills: []Skill{{"@/s", "/mnt/skills/p/s", true}}, Rules: rules(t, lines...), ForceGate: forceGate})
}

func outcomes(t *testing.T, p *Plan, ops []string) []string {
	t.Helper()
	lines := strings.Split(run(t, p, strings.Join(ops, "\n"), "python3", "-I", "-c", operate), "\n")
	if len(lines) != len(ops)+1 {
		t.Fatalf("%d outcomes for %d operations", len(lines)-1, len(ops))
	}
	return lines
}

func TestGateAndPlainMountsAgree(t *testing.T) {
	need(t, true)
	readOnly := 0
	for seed := range uint64(8) {
		r := rand.New(rand.NewPCG(seed, 1))
		lines := randomRules(r, []string{"write", "write", "write", "read,write"}, []string{"/**", "/**", "/**", "/**", "/d/**", "/*.key"})
		var ops []string
		for range 200 {
			op := pick(r, "read", "write", "ls", "stat", "delete", "chmod", "truncate", "mkdir", "rename", "link", "symlink") + " " + randomPath(r)
			if strings.HasPrefix(op, "rename") || strings.Contains(op, "link ") {
				op += " " + randomPath(r)
			}
			ops = append(ops, op)
		}
		plainTree, plainPlan := randomPlan(t, lines, false)
		gateTree, gatePlan := randomPlan(t, lines, true)
		plain, gated := outcomes(t, plainPlan, ops), outcomes(t, gatePlan, ops)
		for i, op := range ops {
			// A read-only mount refuses before it looks for other faults.
			if plain[i] == "EROFS" && gated[i] != "EROFS" && !strings.HasPrefix(gated[i], "ok") {
				readOnly++
			} else if plain[i] != gated[i] {
				t.Fatalf("seed %d, %q: %s: %s with plain mounts, %s with the gate", seed, lines, op, plain[i], gated[i])
			}
		}
		if a, b := plainTree.dump(t, "state", "s"), gateTree.dump(t, "state", "s"); !slices.Equal(a, b) {
			t.Fatalf("seed %d, %q: the hosts differ:\n%q\n%q", seed, lines, a, b)
		}
	}
	if readOnly == 0 {
		t.Error("no rule became a read-only mount")
	}
}

// ask does through the file API what operate does in a script.
func ask(t *testing.T, p *Plan, op, name string) (text string, err error) {
	switch op {
	case "read":
		f, err := p.Open(name)
		if err != nil {
			return "", err
		}
		defer f.Close()
		data, err := io.ReadAll(f)
		return string(data), err
	case "ls":
		files, _, err := p.List(t.Context(), name)
		return strings.ReplaceAll(names(files, path.Base), " ", ","), err
	case "put":
		_, err = p.Write(name, strings.NewReader("new"), 10)
	case "stat":
		_, err = p.Stat(name)
	case "delete":
		err = p.Delete(t.Context(), name, false)
	}
	return "", err
}

func TestFileAPIAndScriptsAgree(t *testing.T) {
	need(t, true)
	errnos := map[string]string{
		"path_denied": "EACCES", "read_only": "EROFS", "file_not_found": "ENOENT",
		"is_a_folder": "EISDIR", "not_a_folder": "ENOTDIR", "folder_not_empty": "ENOTEMPTY",
	}
	seen := map[string]bool{}
	for seed := range uint64(10) {
		r := rand.New(rand.NewPCG(seed, 2))
		lines := randomRules(r, []string{"read", "write", "read,write"}, []string{"/**", "/d/**", "/**/*.key", "/d", "/*/a", "/n"})
		var ops []string
		for range 150 {
			ops = append(ops, pick(r, "read", "read", "ls", "stat", "put", "delete")+" "+randomPath(r))
		}
		scriptTree, scriptPlan := randomPlan(t, lines, true)
		apiTree, apiPlan := randomPlan(t, lines, false)
		for i, want := range outcomes(t, scriptPlan, ops)[:len(ops)] {
			op, name, _ := strings.Cut(ops[i], " ")
			text, err := ask(t, apiPlan, op, name)
			got := "ok " + text
			if err != nil {
				got = errnos[codeOf(err)]
				seen[got] = true
			}
			// Where a change has two faults, either may be named first.
			bothFail := (op == "put" || op == "delete") && err != nil && !strings.HasPrefix(want, "ok")
			if got != want && !bothFail {
				t.Fatalf("seed %d, %q: %s: a script gets %q, the API %q (%v)", seed, lines, ops[i], want, got, err)
			}
		}
		if a, b := scriptTree.dump(t, "state", "s"), apiTree.dump(t, "state", "s"); !slices.Equal(a, b) {
			t.Fatalf("seed %d, %q: the hosts differ:\n%q\n%q", seed, lines, a, b)
		}
	}
	if !seen["EACCES"] || !seen["EROFS"] {
		t.Errorf("saw only %v", seen)
	}
}
