package skills

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestExamplesLoadCleanly(t *testing.T) {
	s := openCatalog(t, Options{}, "../examples/skills").Snapshot()
	wantProblems(t, s)
	for name, script := range map[string]string{"csv-summary": "summarize", "log-digest": "digest", "json-to-csv": "convert"} {
		skill, err := s.Lookup(name)
		must(t, err)
		found, err := skill.Script(script, nil)
		must(t, err)
		body, _, err := skill.Instructions()
		must(t, err)
		if !strings.Contains(body, found.Path) {
			t.Errorf("the instructions of %s do not mention %s", name, found.Path)
		}
	}
}

// runExample returns all that one of the project's own scripts prints.
func runExample(t *testing.T, interpreter, script, stdin string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(interpreter); err != nil {
		if os.Getenv("CI") == "true" && os.Geteuid() == 0 {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	command := exec.Command(interpreter, append([]string{"../examples/skills/" + script}, args...)...)
	command.Stdin = strings.NewReader(stdin)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

func TestCSVSummary(t *testing.T) {
	input := "\ufeffn;who;price;\r\n1;\"a;b\";1,5;\r\n\r\n4;c;1,5;\r\nNA;c;1,5;\r\n"
	equal(t, runExample(t, "python3", "public/csv-summary/scripts/summarize.py", input),
		`warning: 'price' is text: '1,5' is no plain number or YYYY-MM-DD date
3 rows, 3 columns

column  type     missing  distinct  summary
n       integer  1        2         min 1; max 4; mean 2.5; median 2.5
who     text     0        2         c (2); a;b (1)
price   text     0        1         1,5 (3)
`)
}

func TestLogDigest(t *testing.T) {
	input := "2025-01-02T03:04:05Z ERROR took 3ms\r\nready\n2025-01-02 03:04:06 ERROR took 30ms\n"
	got := runExample(t, "bash", "public/log-digest/scripts/digest.sh", input, "-e")
	equal(t, strings.TrimSpace(got), "2 <time> ERROR took <n>ms")
}

func TestJSONToCSV(t *testing.T) {
	output := t.TempDir() + "/out.csv"
	runExample(t, "node", "custom/json-to-csv/scripts/convert.mjs", `[{"a": {"b": -1}, "c": "=x,\"y"}, {"d": [1]}]`, "--output", output)
	got, err := os.ReadFile(output)
	must(t, err)
	equal(t, string(got), "a.b,c,d\n-1,\"'=x,\"\"y\",\n,,[1]\n")
}
