package policy

import (
	"slices"
	"strings"
	"testing"
)

// compile reads rules written as "deny rw /a /b".
func compile(t testing.TB, lines ...string) *Rules {
	t.Helper()
	ops := map[string][]Operation{"r": {Read}, "w": {Write}, "rw": {Read, Write}}
	var list []Rule
	for i, line := range lines {
		f := strings.Split(line, " ")
		list = append(list, Rule{Mode: Mode(f[0]), Operations: ops[f[1]], Paths: f[2:], File: "p.yaml", Line: i + 1})
	}
	r, err := Compile(list)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestValidateNamesTheCause(t *testing.T) {
	read, all := []Operation{Read}, []string{"/**"}
	cases := map[string][]Rule{
		"no operations":    {{Paths: all}},
		`operation "exec"`: {{Operations: []Operation{"exec"}, Paths: all}},
		`mode "block"`:     {{Operations: read, Paths: all, Mode: "block"}},
		"no paths":         {{Operations: read}},
	}
	for cause, patterns := range map[string][]string{
		"start with /":  {"", "a", "**/.env", "{/a,/b}"},
		"~ is not":      {"~/.ssh", "/a/~/b"},
		`hold ".."`:     {"/a/../b", "/{a,..}/b", `/\.\.`},
		`hold "."`:      {"/./a"},
		"unpaired":      {"/[a", "/{a", "/a}", `/a\`, "/[]"},
		"ranges":        {"/log{1..3}"},
		"named classes": {"/[[:digit:]]"},
		"alternatives":  {"/" + strings.Repeat("{a,b}", 500)},
		"longer than":   {"/" + strings.Repeat("a", 5000)},
		"not UTF-8":     {"/\xff", "/\x00"},
	} {
		for _, p := range patterns {
			cases[cause] = append(cases[cause], Rule{Operations: read, Paths: []string{p}})
		}
	}
	for cause, rules := range cases {
		for _, rule := range rules {
			rule.File, rule.Line = "p.yaml", 7
			_, err := Compile([]Rule{rule})
			if err == nil || !strings.Contains(err.Error(), cause) || !strings.HasPrefix(err.Error(), "p.yaml:7: ") {
				t.Errorf("%+v gave %v; want its place and %q", rule, err, cause)
			}
		}
	}
}

func TestPatterns(t *testing.T) {
	for _, c := range []struct{ pattern, matches, misses string }{
		{"/a/**", "/a /a/.b /a/b/c /a/\n //a/./b", "/ /ab /b/a /a/../b"},
		{"/**", "/ /a", ""},
		{"/**/.env", "/.env /x\n/\xff/.env", "/x/.env/a /x.env /.ENV"},
		{"/**/*.pem", "/.pem /a/\xc3.pem /a/*.pem /a\n.pem", "/a.pem\n /a.pem/b"},
		{"/a**b", "/ab /axb", "/a/b"},
		{"/?", "/é /\xff /\n", "/ /ab /\xff\xfe"},
		{"/\uFFFD", "/\uFFFD", "/\xff"},
		{"/a[!b]c", "/axc /a\xffc", "/abc /a/c"},
		{"/[]a-c-]", "/] /b /-", "/d"},
		{`/\*\[\{`, "/*[{", "/a[{"},
		{"/{a,b{,/c}}/d", "/a/d /b/d /b/c/d", "/c/d"},
		{"/a//b/", "/a/b", "/a/b/c"},
		{"/a~/~b/c..d", "/a~/~b/c..d", ""},
		{strings.Repeat("/**/*a*a*a", 50) + "b", strings.Repeat("/aaaaaaa", 400) + "b", strings.Repeat("/aaaaaaa", 400)},
	} {
		r := compile(t, "deny r "+c.pattern)
		for want, paths := range map[Mode]string{Deny: c.matches, Allow: c.misses} {
			for _, path := range strings.FieldsFunc(paths, func(c rune) bool { return c == ' ' }) {
				if got := r.Decide(Read, path).Verdict; got != want {
					t.Errorf("deny %q gives %s on %q", c.pattern, got, path)
				}
			}
		}
	}
}

func TestFirstMatchDecides(t *testing.T) {
	r := compile(t, "deny rw /**/.env /**/*.pem", " w /r/**/*.md", "deny w /r/**")
	for got, want := range map[Decision]string{
		r.Decide(Read, "/r/a.pem"):        `read "/r/a.pem": deny "/**/*.pem" (p.yaml:1)`,
		r.Decide(Write, "/r/a.md"):        `write "/r/a.md": allow "/r/**/*.md" (p.yaml:2)`,
		r.Decide(Write, "/r/a\n"):         `write "/r/a\n": deny "/r/**" (p.yaml:3)`,
		r.Decide(Read, "/r/a"):            `read "/r/a": no rule matches, so the mount's mode decides`,
		(*Rules)(nil).Decide(Write, "/r"): `write "/r": no rule matches, so the mount's mode decides`,
	} {
		if got.String() != want || got.Allowed() == strings.Contains(want, "deny") {
			t.Errorf("got %s (%s); want %s", got, got.Verdict, want)
		}
	}
}

func TestUniform(t *testing.T) {
	for _, c := range []struct {
		rules  []string
		except []string
		cause  string
	}{
		{nil, nil, ""},
		{[]string{"deny r /w/**"}, nil, ""},
		{[]string{"deny r /w /w/*/**"}, nil, ""},
		{[]string{"deny w /**/.env", "deny r /work/**"}, nil, ""},
		{[]string{"allow r /w/**", "deny r /**"}, nil, ""},
		{[]string{"deny r /**/.env"}, nil, "/**/.env"},
		{[]string{"deny r /w"}, nil, "/w"},
		{[]string{"allow r /w/a", "deny r /**"}, nil, "/w/a"},
		{[]string{"deny r /w/s/**"}, []string{"/w/s"}, ""},
		{[]string{"deny r /w/s*/**"}, []string{"/w/s"}, "/w/s*/**"},
	} {
		uniform, m := compile(t, c.rules...).Uniform(Read, "/w", c.except...)
		if uniform != (c.cause == "") || m.Pattern != c.cause {
			t.Errorf("%q: uniform is %v by %s; want cause %q", c.rules, uniform, m, c.cause)
		}
	}
}

func patternsOf(matches []Match) string {
	var patterns []string
	for _, m := range matches {
		patterns = append(patterns, m.Pattern)
	}
	return strings.Join(patterns, " ")
}

func TestFindings(t *testing.T) {
	r := compile(t, "allow r /w/pub/**", "deny rw /w/s /w/f /w/t/ /w/{u,v}/**", "deny rw /w/u /w/pub/*.md", "deny r /w/pub/x /etc/*")
	if got, want := patternsOf(r.Shadowed()), "/w/u /w/pub/x"; got != want {
		t.Errorf("Shadowed = %s; want %s", got, want)
	}
	if got, want := patternsOf(r.Outside([]string{"/w", "/etc/a/b"})), "/etc/*"; got != want {
		t.Errorf("Outside = %s; want %s", got, want)
	}
	var open []string
	for _, d := range r.OpenFolders(func(p string) bool { return p == "/w/s" || p == "/w/u" }) {
		open = append(open, string(d.Operation)+d.Path)
	}
	if want := []string{"read/w/s", "write/w/s", "read/w/t", "write/w/t"}; !slices.Equal(open, want) {
		t.Errorf("OpenFolders = %q; want %q", open, want)
	}
}

func TestIntricateRulesGetTheCautiousAnswer(t *testing.T) {
	hard := "/**/*a" + strings.Repeat("?", 30)
	r := compile(t, "allow r "+hard+" /**/*[!a]"+strings.Repeat("?", 30), "deny r /**/*"+strings.Repeat("?", 31))
	if uniform, _ := r.Uniform(Read, "/w"); uniform {
		t.Error("an unfinished search was taken for a proof")
	}
}
