package redact

import (
	"encoding/base64"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Each secret has these at both ends, so any spelling that is missed shows one.
const head, tail = "HEAD", "TAIL"

// printers print each of their arguments in the ways that a program has.
var printers = map[string][]string{
	"bash": {"bash", "-c", `for s; do
		(set -x; : "$s" "Bearer $s"; v=$s); declare -p s; printf '%q\n' "$s" "k=$s"; echo "${s@Q}"; set | grep -a ^s=
		(LC_ALL=C; printf '%q\n' "$s"); done`, "-"},
	"dash": {"dash", "-c", `for s; do (set -x; : "$s"); export s; export -p; done`, "-"},
	"python": {"python3", "-c", `import html, json, shlex, sys, urllib.parse as u, xml.sax.saxutils as x
for s in sys.argv[1:]:
    body = json.dumps(s, ensure_ascii=False)
    print([s], [s + "'\""], s.encode(), json.dumps(s), [body], shlex.quote(s), shlex.quote(body), html.escape(s), x.escape(s), u.quote(s), u.quote_plus(s))`},
	"node": {"node", "-e", `for (const s of process.argv.slice(1)) {
		console.log([s], JSON.stringify(s), JSON.stringify(JSON.stringify(s)), encodeURIComponent(s), "" + new URLSearchParams({s}));
	}
	console.log({pem: process.argv.at(-1)}, {a: {pem: process.argv.at(-1)}})`},
}

func TestWhatProgramsPrintIsRedacted(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	alphabet := []rune("'''\"\"\\\\ $`!#&()*,:;<=>?[]^{|}~/+%@a0é\t\n\x1b")
	secrets := []string{"'" + head + "'" + tail + "'", "~" + head + "!" + tail, "#" + head + " " + tail}
	for range 60 {
		middle := make([]rune, 1+random.IntN(6))
		for i := range middle {
			middle[i] = alphabet[random.IntN(len(alphabet))]
		}
		secrets = append(secrets, head+string(middle)+tail)
	}
	secrets = append(secrets, head+strings.Repeat(strings.Repeat("k+/", 20)+"\n", 3)+tail)
	set := setOf(secrets...)
	for name, command := range printers {
		t.Run(name, func(t *testing.T) {
			if _, err := exec.LookPath(command[0]); err != nil && os.Getenv("CI") != "true" {
				t.Skip(err)
			}
			cmd := exec.Command(command[0], append(command[1:], secrets...)...)
			cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8")
			out, err := cmd.CombinedOutput()
			if err != nil || strings.Count(string(out), head) < 2*len(secrets) {
				t.Fatalf("%v: %s", err, out)
			}
			for line := range strings.Lines(set.String(string(out))) {
				if strings.Contains(line, head) || strings.Contains(line, tail) {
					t.Errorf("shown: %s", line)
				}
			}
		})
	}
}

func TestBasicAuthenticationIsRedacted(t *testing.T) {
	const secret = "sk-0123456789abcdef"
	for credentials, want := range map[string]string{
		secret + ":": "[redacted]jo=", "me:" + secret: "bWU6[redacted]g==", "you:" + secret: "eW91On[redacted]Y=", "user:" + secret: "dXNlcjp[redacted]",
	} {
		if got := setOf(secret).String(base64.StdEncoding.EncodeToString([]byte(credentials))); got != want {
			t.Errorf("%s became %s, want %s", credentials, got, want)
		}
	}
}

func TestSpellingsAreFewOrSmall(t *testing.T) {
	if plain := setOf("sk-0123456789abcdef").forms; len(plain) != 4 {
		t.Errorf("a plain token has the spellings %q", plain)
	}
	for _, size := range []int{maxQuoted, 32 << 10} {
		total := 0
		for _, form := range setOf(strings.Repeat("'\"\\\x01<é ", size/8)).forms {
			total += len(form)
		}
		if total > 1<<20 {
			t.Errorf("the spellings of %d bytes take %d", size, total)
		}
	}
}
