package source

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// show writes the facts of some kinds as words. A name is followed by its time unless that is
// Later (! on load, ^ as main), by ? if optional, by ~ if guessed, and by |alternatives.
// Mentions stand in parentheses. Of the uses of one name on one line, the earliest is shown.
func show(facts []Fact, kinds ...Kind) string {
	slices.SortStableFunc(facts, func(a, b Fact) int { return (a.Line-b.Line)*4 + int(a.Time) - int(b.Time) })
	var words []string
	seen := map[string]bool{}
	for _, f := range facts {
		key := fmt.Sprint(f.Kind, f.Name, f.Line)
		if !slices.Contains(kinds, f.Kind) || seen[key] {
			continue
		}
		seen[key] = true
		word := f.Name + [...]string{"!", "^", ""}[f.Time]
		if f.Spec != "" {
			word += "<" + f.Spec + ">"
		}
		if f.Optional {
			word += "?"
		}
		if f.Guessed {
			word += "~"
		}
		for _, other := range f.Alternatives {
			word += "|" + other
		}
		if f.Mention {
			word = "(" + word + ")"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func check(t *testing.T, read func(string) []Fact, kinds []Kind, cases [][2]string) {
	t.Helper()
	for _, c := range cases {
		if got := show(read(c[0]), kinds...); got != c[1] {
			t.Errorf("%s\n got: %s\nwant: %s", c[0], got, c[1])
		}
	}
}

func shell(src string) []Fact {
	facts, err := Shell(src)
	if err != nil {
		return []Fact{{Kind: Program, Name: err.Error()}}
	}
	return facts
}

var pythonImports = [][2]string{
	{"import a, b.c as d\nfrom e.f import (\n  g,\n  h)\nfrom .. import i\nimport j; import k", "a! b.c! e.f! ..! j! k!"},
	{"import a, \\\n  b", "a! b!"},
	{"'''\nimport no\n'''\n# import no\nx = 'import no'\nr'\\'' ; import a", "a!"},
	{"x = f\"{d[\"k\"]:'>{w}} {{\"\nimport a", "a!"},
	{"def f():\n    import a\nclass C:\n    import b\n    def m(self): import c\nimport d", "a b! c d!"},
	{"def f():\n\timport a\n\tyield from g\n\traise E from e", "a"},
	{"try:\n    import a\nexcept ImportError:\n    a = None\nelse:\n    import b\nimport c", "a!? b!? c!"},
	{"try: import a\nexcept: pass", "a!?"},
	{"try:\n    import a\nexcept ValueError:\n    pass", "a!"},
	{"try:\n    import a\nexcept ImportError:\n    print('pip install a-lib')\n    sys.exit(1)", "a!<a-lib>"},
	{"try:\n    import a\nexcept ImportError as e:\n    raise SystemExit from e", "a!"},
	{"def stop(m):\n    sys.exit(m)\ntry:\n    import a\nexcept ImportError:\n    stop('no')", "a!"},
	{"try:\n    import a\nexcept ImportError:\n    import b as a", "a!|b b?"},
	{"try:\n    import a\nexcept ImportError:\n    OK = False\nif not OK:\n    exit(1)", "a!"},
	{"try:\n    import a\nexcept ImportError:\n    a = None\ndef f():\n    if a is None:\n        raise E", "a"},
	{"def f():\n    try:\n        import a\n        x()\n        y()\n        z()\n    except Exception:\n        log()", "a"},
	{"with contextlib.suppress(ImportError):\n    import a", "a!?"},
	{"if TYPE_CHECKING:\n    import no\nelse:\n    import a", "a!"},
	{"if sys.platform == 'win32':\n    import no\nelse:\n    import a\nif os.name != 'nt':\n    import b", "a! b!"},
	{"if sys.version_info < (3, 11):\n    import a", "a?"},
	{"if __name__ == '__main__':\n    import a\n    p.parse_args()\n    import b", "a^ b"},
	{"def main():\n    import a\n    args = p.parse_args()\n    import b\nif __name__ == '__main__':\n    main()", "a^ b"},
	{"def load():\n    import a\n    load()\nm = load()", "a!"},
	{"@click.command()\ndef main():\n    import a\nmain()", "a"},
	{"importlib.import_module('a')\n__import__(name)\nimport_module(f'no.{x}')", "a!"},
	{"call(x,\nimport a", "a!"},
	{"print 'two'\nimport a", "a!"},
}

func TestPythonImports(t *testing.T) { check(t, Python, []Kind{PythonImport}, pythonImports) }

var nodeImports = [][2]string{
	{"#!/usr/bin/env node\nimport a from 'a'\nimport {\n b,\n} from \"b\"\nimport c, * as d from 'c'\nimport 'd'", "a! b! c! d!"},
	{"export * from 'a'\nexport { b } from 'b'\nexport * as c from 'c'\nexport const from = 'no'", "a! b! c!"},
	{"import type A from 'no'\nimport { type B, type C } from 'no'\nexport type { D } from 'no'\nimport { type E, f } from 'a'", "a!"},
	{"let x: import('no').T\ntype M = typeof import('no')\nimport a = require('a')", "a!"},
	{"const { a } = require('a'), b = await import('b')\nconst o = { c: require('c') }", "a! b! c!"},
	{"// require('no')\n/* import 'no' */ const s = \"require('no')\", t = `import 'no' ${require('a')}`", "a!"},
	{"const r = /['\"`]/g, q = x / 2, w = y[0] / 3\nif (x) /'/.test(y); require('a')", "a!"},
	{"function f() { require('a') }\nconst g = () => import('b')\nconst c = require('c')\nclass K { m(): void { require('d') } }", "a b c! d"},
	{"try { require('a') } catch {}\ntry { require('b') } catch (e) { process.exit(1) }\nimport('c').catch(() => null)", "a!? b! c!?"},
	{"const x = y ?? 1\nrequire('a')\nconst f = () =>\n  import('b')\nif (x)\n  require('c')\nrequire('d')", "a! b c d!"},
	{"x.require('no'); require(name); require('no' + x); import(`./${x}`)", ""},
	{"const el = <p>It's {x}</p>\nrequire('a')", "a!"},
}

func TestNodeImports(t *testing.T) { check(t, JavaScript, []Kind{NodeImport}, nodeImports) }

func TestVariables(t *testing.T) {
	kinds := []Kind{Variable}
	check(t, Python, kinds, [][2]string{
		{"a = os.environ['MODE']\ndef f():\n    return os.environ['LATE']", "MODE! LATE"},
		{"os.getenv('A_KEY')\nos.environ.get('B_KEY', '')\nos.getenv('C_KEY', 'x')\nos.getenv('DEBUG')", "A_KEY B_KEY C_KEY? DEBUG?"},
		{"user = os.getenv('LOGIN')\nif not user:\n    sys.exit(1)", "LOGIN"},
		{"k = os.getenv('A_KEY') or os.getenv('B_KEY')\nj = args.key or os.getenv('C_KEY')", "A_KEY B_KEY? C_KEY"},
		{"NAME = 'A_KEY'\nos.getenv(NAME)\nrequire_env('B_KEY')\nmonkeypatch.setenv('NO_KEY', '1')", "A_KEY B_KEY"},
		{"os.environ['NO'] = '1'\n# os.getenv('NO')\nif 'FLAG' in os.environ: pass\nf\"{os.getenv('A_KEY')}\"", "FLAG? A_KEY"},
	})
	check(t, JavaScript, kinds, [][2]string{
		{"process.env.A_KEY\nprocess.env['B_KEY']\nBun.env.PORT ?? 80\nDeno.env.get('C_KEY')\nprocess.env.NO = 1", "A_KEY B_KEY PORT? C_KEY"},
		{"const { A_KEY, B_KEY = 'x' } = process.env", "A_KEY B_KEY?"},
		{"const id = process.env.APP_ID?.trim()\nif (!id) throw new Error()", "APP_ID"},
	})
	check(t, shell, kinds, [][2]string{
		{"echo $A ${BB:-x} ${CC:?} $DD $lower $1\nEE=1; echo $EE\nfor FF in 1; do read GG; echo $FF $GG; done", "BB? CC DD"},
		{"URL=\"${URL:-x}\"\necho $URL", "URL?"},
	})
}

func TestPrograms(t *testing.T) {
	kinds := []Kind{Program, Script, PythonImport}
	check(t, Python, []Kind{Program, Script}, [][2]string{
		{"subprocess.run(['acme', x])\nos.system('cat a | jq . && sudo frob')\nsubprocess.call(f'pandoc {x}', shell=True)", "acme jq frob pandoc"},
		{"cmd: list[str] = ['/usr/bin/acme']\nsubprocess.run(cmd + more)", "acme"},
		{"import subprocess\n_run(['gh', 'pr'])\nx = ['ffmpeg', '-i']\nkinds = ['git', 'svn']\nraise RuntimeError('git failed')", "gh ffmpeg"},
		{"if shutil.which('jq'):\n    subprocess.run(['jq'])\nif not shutil.which('rg'):\n    sys.exit(1)", "jq? jq? rg"},
		{"subprocess.run([sys.executable, 'other.py'])\nsubprocess.run(['open', x])\nsubprocess.run([tool])", "python3 other.py"},
	})
	check(t, JavaScript, []Kind{Program}, [][2]string{
		{"import cp from 'node:child_process'\nspawnSync('acme', [x])\ncp.execSync(`git log ${x}`)\nre.exec('no')\nawait $`jq .`", "acme git jq"},
		{"db.exec('vacuum'); exec('no')", ""},
	})
	check(t, shell, kinds, [][2]string{
		{"main() { x=$(acme a | sort); }\nmain\ntimeout 5 env A=1 frob\n\"$TOOL\" x", "acme frob"},
		{"command -v jq >/dev/null || { echo no; exit 1; }\nif command -v rg; then rg x; fi\nif ! which fd; then exit 1; fi", "jq rg? fd"},
		{"source \"$DIR/lib.sh\"\npython -m yaml\npython3.11 -c 'import a'\npython3 - <<EOF\nimport b\nEOF", "lib.sh python3 yaml python3 a python3 b"},
	})
}

func TestHosts(t *testing.T) {
	kinds := []Kind{Host}
	check(t, Python, kinds, [][2]string{
		{"requests.get('https://a.io/x')\nurlopen(f'http://b.io:81/{x}')\nsession.request('GET', 'https://u:p@C.io')", "a.io:443 b.io:81 c.io:443"},
		{"B = 'https://a.io'\ndef link(p):\n    return f'{B}/{p}'\ndef f():\n    u = link(1)\n    httpx.post(u)", "a.io:443"},
		{"OpenAI(base_url='https://a.io/v1')\nrequests.post(url='https://b.io')", "a.io:443 b.io:443"},
		{"API_URL = os.getenv('U', 'https://a.io')", "a.io:443~"},
		{"'''https://no.io'''\n# https://no.io\nNS = {'w': 'http://schemas.no.org/w'}\nLICENSE = 'https://no.org/mit'\nprint('see https://no.io')\nd.get('k', 'https://no.io')", ""},
		{"requests.get(u, headers={'Referer': 'https://no.io'}, json={'link': 'https://no.io'})", ""},
		{"urlopen('http://localhost:80'); urlopen('http://127.0.0.1'); urlopen('https://api.example.com'); urlopen(f'https://{x}.no.io')", ""},
	})
	check(t, JavaScript, kinds, [][2]string{
		{"const base: string = process.env.B || 'https://a.io'\nawait fetch(`${base}/v1`, { headers: { Origin: 'https://no.io' } })\nnew WebSocket('wss://b.io')", "a.io:443 b.io:443"},
		{"const url = x.startsWith('https://no.io'); fetch(url)", ""},
	})
	check(t, shell, kinds, [][2]string{
		{"U=${U:-https://a.io}\ncurl \"$U/x\"\necho https://no.io\ngit clone https://b.io/r # https://no.io", "a.io:443 b.io:443"},
	})
}

var pages = [][2]string{
	{"```bash\n$ pip install -U a1 'b1[x]>=2' c1>=1.0 -r r.txt \\\n  d1 # no\n```", "a1 b1<b1[x]>=2> c1<c1>=1.0> d1"},
	{"```sh\nuv pip install a1; uv add --group dev b1; python -m pip install c1\nuv run --with d1 python x.py\nuvx e1@1.0 no\nuvx --from f1 no\n```", "a1 b1 c1 d1 python3 e1<e1==1.0> f1"},
	{"```\nnpm i -g @s/a@1 b1\nnpx -y c1 no\nnpx d1\nnpx -y bun x.ts\nThis is output\n```", "@s/a<@s/a@1> b1 c1 d1~ bun"},
	{"`pip install <package>`, `pip install your-package`, `pip install -e .`, `pip install git+https://no.io/r`, `npm install ./no`", ""},
	{"`pip install --index-url https://mine.io/simple a1` or `npm i --registry=https://mine.io b1`", "a1~ b1~"},
	{"`sudo apt-get install -y poppler-utils libssl-dev`, `brew install acme`, `conda install -c conda-forge numpy ffmpeg`", "pdftoppm acme~ numpy ffmpeg"},
	{"Run pip install pandas acme. Then\nrun pip3 install frob and go on", "pandas (acme) (frob)"},
	{"1. Do this:\n   ```Python title\n   import a\n   ```\n> ~~~js\n> require('b')\n> ~~~", "a b"},
	{"````md\n```python\nimport no\n```\n````\n```python\nimport a", "a"},
	{"```bash\nqpdf <in> out\nDone (3 files)\npandoc x\n```\nUse `ffmpeg`, on a `file`.", "qpdf pandoc ffmpeg?"},
}

func TestMarkdown(t *testing.T) {
	check(t, Markdown, []Kind{Pip, NPM, Program, PythonImport, NodeImport}, pages)
}

func TestRequirements(t *testing.T) {
	check(t, Requirements, []Kind{Pip}, [][2]string{
		{"a >= 1, < 2 # why\nb[x]==1 \\\n  --hash=sha256:00\nc; sys_platform == 'win32'", "a<a>=1,<2> b<b[x]==1> c?"},
		{"These are words\n-r no.txt\n./no\nno.whl\nno @ https://no.io/no.zip", ""},
	})
}

func TestLinesAreThoseOfTheFile(t *testing.T) {
	page := "# T\n\n```bash\ncd x\npython3 - <<'EOF'\n'''\n'''\nimport a\nEOF\n```\n```js\nx = `\n${1}\n`; /*\n*/ require('b')\n```\n"
	lines := map[string]int{}
	for _, f := range Markdown(page) {
		lines[f.Name] = f.Line
	}
	if lines["python3"] != 5 || lines["a"] != 8 || lines["b"] != 15 {
		t.Errorf("lines are %v", lines)
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range slices.Concat(pythonImports, nodeImports, pages) {
		f.Add(c[0])
	}
	f.Add("import subprocess\nsubprocess.run(['uv', 'run', os.environ['A'], 'https://a.io'])\nconst {A} = process.env; x=\"${x:-}\"")
	f.Fuzz(func(t *testing.T, src string) {
		script, _ := Shell(src)
		block, _ := InlineMetadata(src)
		for _, fact := range slices.Concat(Python(src), JavaScript(src), Markdown(src), Requirements(src), script, block) {
			if fact.Kind != Request && (fact.Line < 1 || fact.Line > strings.Count(src, "\n")+1) {
				t.Errorf("%+v is on no line", fact)
			}
			if (fact.Kind == Pip || fact.Kind == NPM) && (fact.Name == "" || fact.Name[0] == '-' || strings.ContainsAny(fact.Name+fact.Spec, "\n;:$`'\"")) {
				t.Errorf("%+v is no package", fact)
			}
		}
	})
}
