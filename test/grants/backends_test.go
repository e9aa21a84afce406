package grants

import (
	"fmt"
	"slices"
	"testing"

	"skilld/client"
	"skilld/internal/testindex"
)

func TestNative(t *testing.T) { testBackend(t, newSite) }

// testBackend tests what depends on the backend.
func testBackend(t *testing.T, newSite func(testing.TB) *site) {
	t.Run("examples run offline after one prepare", func(t *testing.T) { testExamplesOffline(newSite(t)) })
	t.Run("TypeScript is prepared with its runner", func(t *testing.T) { testTypeScript(newSite(t)) })
	t.Run("installers find the prepared packages", func(t *testing.T) { testInstallers(newSite(t)) })
	t.Run("conda brings programs", func(t *testing.T) { testConda(newSite(t)) })
	t.Run("an example calls its API and no other", func(t *testing.T) { testExampleAPI(newSite(t)) })
	t.Run("a client that knows of no proxy", func(t *testing.T) { testPlainTCP(newSite(t)) })
	t.Run("a secret is injected for every kind of run", func(t *testing.T) { testInjection(newSite(t)) })
	t.Run("model clients stream with a key that they never have", func(t *testing.T) { testSDKs(newSite(t)) })
	t.Run("common clients use the proxy", func(t *testing.T) { testClients(newSite(t)) })
}

func testExamplesOffline(s *site) {
	index := testindex.New(s.t)
	s.configure(index.Config(""))
	s.AddSkill("examples/skills/public/csv-to-markdown")
	s.AddSkill("examples/skills/public/markdown-to-html")
	s.contains(s.run("# Hi\n", "markdown-to-html", "render").Hint, "`skilld images prepare public/markdown-to-html`")

	s.contains(s.cli(0, "images", "prepare"), "pip", "requirements.txt", "npm", "package.json", "installed")
	index.Close()
	s.wantOutput(s.run("a,b\n1,2\n", "csv-to-markdown", "table"), "| a | b |\n| 1 | 2 |\n")
	s.wantOutput(s.run("# Hi\n", "markdown-to-html", "render"), "<h1>Hi</h1>\n")
	s.contains(s.cli(0, "exec", "--skill", "csv-to-markdown", "python -c 'import tabulate; print(tabulate.__file__)'"), "/.skilld-python/")
	s.contains(s.cli(0, "exec", "--detect-skill", `test -d /mnt/skills/public/markdown-to-html && node -p 'require.resolve("marked")'`), "/mnt/node_modules/")
	s.lacks(s.cli(0, "images", "prepare"), "installed")
	s.contains(s.cli(0, "skills", "show", "markdown-to-html"), "yes, on the image")
}

func testExampleAPI(s *site) {
	granted, other := s.newAPI(true), s.newAPI(true)
	s.AddSkill("examples/skills/public/api-get")
	s.configure(fmt.Sprintf("skills: {api-get: {network: {allow: [%q], ca_file: ca.pem}, secrets: {API_TOKEN: {env: TEST_KEY}}}}", granted.host))
	s.wantOutput(s.run("", "api-get", "get", granted.URL), "right=true Bearer [redacted]\n")

	s.contains(s.cli(0, "exec", "--detect-skill", "cd /mnt/skills/public/api-get && python scripts/get.py "+granted.URL+" 2>&1"), "right=true Bearer [redacted]\n")

	result := s.run("", "api-get", "get", other.URL)
	want := []client.Denial{{Operation: "connect", Path: other.host, Rule: "not in network.allow"}}
	if result.Status != client.StatusFailed || !slices.Equal(result.Denials, want) || other.requests.Load() != 0 {
		s.t.Errorf("the second server got %d requests, and the result is %+v", other.requests.Load(), result)
	}
	s.contains(result.Hint, other.host+". The operator can add that to the skill's network.allow")
	s.contains(s.cli(0, "audit", "--event", "connect"), "connected="+granted.host)
	log := s.cli(0, "audit", "--json")
	s.contains(log, `"secret_names":["API_TOKEN"]`, `"received_bytes":`, `"path":"`+other.host+`"`)
	s.lacks(log, key)
}

func testClients(s *site) {
	secure, plain := s.newAPI(true), s.newAPI(false)
	s.configure(fmt.Sprintf("skills: {net: {network: {allow: [%q, %q], ca_file: ca.pem}}}", secure.host, plain.host))
	s.skill("public/net", map[string]string{
		"scripts/shell.sh": `for url; do curl -sS "$url"; git ls-remote --heads "$url/repo" | sed 's,.*/,,'; done`,
		"scripts/node.mjs": `
for (const url of process.argv.slice(2)) {
  process.stdout.write(await (await fetch(url)).text());
  const client = await import(url.split(":")[0]);
  await new Promise((done) => client.get(url, (answer) => answer.on("data", (d) => process.stdout.write(d)).on("end", done)));
}`,
		// pip carries a copy of requests.
		"scripts/python.py": `
import sys, urllib.request
from pip._vendor import requests
for url in sys.argv[1:]:
    print(urllib.request.urlopen(url).read().decode() + requests.get(url).text, end="")`,
		// More than are carried at one time, of which some hang up early.
		"scripts/many.py": `
import sys, urllib.request
from concurrent.futures import ThreadPoolExecutor
def get(i):
    with urllib.request.urlopen(sys.argv[1] + ("/big" if i % 30 == 0 else ""), timeout=60) as answer:
        return len(answer.read(10) if i % 60 == 0 else answer.read())
print(sum(ThreadPoolExecutor(8).map(get, range(150))))`,
		"scripts/direct.sh": `curl -sS --noproxy '*' "$1"`,
	})
	for _, script := range []string{"shell", "node", "python"} {
		s.wantOutput(s.run("", "net", script, secure.URL, plain.URL), "hello\nhello\nhello\nhello\n")
	}
	s.wantOutput(s.run("", "net", "many", plain.URL), fmt.Sprintln(145*len("hello\n")+3*10+2*(4<<20)))
	s.wantOutput(s.run("", "net", "direct", plain.URL), "hello\n")
}
