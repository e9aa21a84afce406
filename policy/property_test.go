package policy

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

func pick(rng *rand.Rand, choices ...string) string { return choices[rng.IntN(len(choices))] }

func randomRules(rng *rand.Rand) []string {
	var lines []string
	for range 1 + rng.IntN(4) {
		pattern := ""
		for range 1 + rng.IntN(2) {
			pattern += "/" + pick(rng, "a", "b", "ab", "*", "**", "a*", "*b", "?", "[a-b]", "{a,ab}")
		}
		if rng.IntN(3) == 0 && !strings.HasSuffix(pattern, "**") {
			pattern += "/**"
		}
		lines = append(lines, pick(rng, "allow", "deny")+" r "+pattern)
	}
	return lines
}

// pathsBeneath has a name of each kind that randomRules can tell apart.
func pathsBeneath(dir string, depth int) []string {
	if depth == 0 {
		return nil
	}
	var paths []string
	for _, name := range []string{"a", "b", "ab", "aab", "ax", "xb", "\xff", "x\n"} {
		paths = append(paths, dir+"/"+name)
		paths = append(paths, pathsBeneath(dir+"/"+name, depth-1)...)
	}
	return paths
}

func TestDecideAgreesWithDoublestar(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	paths := pathsBeneath("", 3)
	for range 300 {
		line := randomRules(rng)[0]
		r, pattern := compile(t, line), strings.Split(line, " ")[2]
		for _, path := range paths {
			// doublestar misses /a for /a*/**, though not for /a/**.
			want := doublestar.MatchUnvalidated(pattern, path) || doublestar.MatchUnvalidated(strings.TrimSuffix(pattern, "/**"), path)
			if got := r.Decide(Read, path).By.Rule != nil; got != want {
				t.Fatalf("%q on %q: got %v", pattern, path, got)
			}
		}
	}
}

func TestAnalysesAgreeWithBruteForce(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	everywhere := append(pathsBeneath("", 3), "/")
	for range 400 {
		lines := randomRules(rng)
		r := compile(t, lines...)
		dir := "/" + pick(rng, "a", "b", "ab", "a/b")
		except := dir + "/" + pick(rng, "a", "b")
		own := r.Decide(Read, dir).Verdict
		uniform, uniformExcept, allowed := true, true, false
		for _, path := range pathsBeneath(dir, 3) {
			d := r.Decide(Read, path)
			uniform = uniform && d.Verdict == own
			uniformExcept = uniformExcept && (d.Verdict == own || strings.HasPrefix(path+"/", except+"/"))
			allowed = allowed || d.Allowed()
		}
		if got, _ := r.Uniform(Read, dir); got != uniform {
			t.Fatalf("%q: Uniform(%s) = %v", lines, dir, got)
		}
		if got, _ := r.Uniform(Read, dir, except); got != uniformExcept {
			t.Fatalf("%q: Uniform(%s, %s) = %v", lines, dir, except, got)
		}
		if got := r.MayAllowBeneath(Read, dir); got != allowed {
			t.Fatalf("%q: MayAllowBeneath(%s) = %v", lines, dir, got)
		}

		fires := map[Match]bool{}
		for _, path := range everywhere {
			fires[r.Decide(Read, path).By] = true
		}
		want := slices.DeleteFunc(r.patterns(), func(m Match) bool { return fires[m] })
		if got := r.Shadowed(); !slices.Equal(got, want) {
			t.Fatalf("%q: Shadowed = %v; want %v", lines, got, want)
		}

		first := compile(t, lines[0])
		reaches := slices.ContainsFunc(append(pathsBeneath(dir, 2), dir), func(p string) bool { return first.Decide(Read, p).By.Rule != nil })
		if got := first.Outside([]string{dir}); (len(got) == 0) != reaches {
			t.Fatalf("%q: Outside(%s) = %v", lines[0], dir, got)
		}
	}
}
