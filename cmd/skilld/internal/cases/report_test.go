package cases

import (
	"encoding/xml"
	"math/rand/v2"
	"strings"
	"testing"

	"skilld/client"
)

func TestReportsHoldAnyBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"\x00", "\x1b[2J", "\xff", "\ufffe", "\xed\xa0\x80", "]]>", "<a>", "&", `"`, "\r", "\n", "::error::", "##[error]", "%0A", ",", "x"}
	junk := func() (s string) {
		for range 8 {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for range 300 {
		r := Result{Skill: junk(), Name: junk(), File: junk(), Outcome: Failed, Messages: []string{junk()}, Run: &client.Result{Stderr: junk(), Hint: junk()}}
		data, err := JUnit([]Result{r})
		var report junitReport
		if err == nil {
			err = xml.Unmarshal(data, &report)
		}
		if err != nil || report.Failures != 1 || report.Suites[0].Cases[0].Failure == nil {
			t.Fatalf("%v in %s", err, data)
		}
		annotation := r.Annotation(r.File)
		properties, _, _ := strings.Cut(annotation[2:], "::")
		if strings.Count(annotation, "\n") != 1 || strings.Count(properties, ",") != 2 || !strings.Contains(properties, ",title=") {
			t.Fatalf("%q", annotation)
		}
		text := r.Text()
		if strings.ContainsAny(text+annotation, "\x00\x1b\r") || strings.Contains(text+annotation, "##[") ||
			strings.Count(text, "\n") != strings.Count(text, "\n    | ")+1 {
			t.Fatalf("%q", text+annotation)
		}
	}
}

func TestDifference(t *testing.T) {
	long := strings.Repeat("x", 5000)
	for _, c := range [][3]string{
		{"a\nb\nc\n", "a\nB\nc\n", "at line 2: expected \"b\\n\", got \"B\\n\"\n--- expected\n+++ actual\n@@ -1,3 +1,3 @@\n a\n-b\n+B\n c"},
		{"a", "a\n", `expected "a", got "a\n"`},
		{"a\n", "a \r\n", `expected "a\n", got "a \r\n"`},
		{"", "a", `at line 1: expected "", got "a"`},
		{long + "1" + long, long + "2" + long, "xxx2xxx"},
		{"ab\x00", "a\xff", "at byte 2: expected 3 bytes, got 2"},
		{"", strings.Repeat("a\n", 1000), "(963 more lines)"},
	} {
		if got := difference([]byte(c[0]), []byte(c[1])); !strings.Contains(got, c[2]) || len(got) > 1000 {
			t.Errorf("want %q in %.1200q", c[2], got)
		}
	}
}
