package text

import (
	"os/exec"
	"testing"
)

func TestShellWordSurvivesAShell(t *testing.T) {
	for _, word := range []string{"", "public/a-1.py", "a b", "it's", "a$(echo b)c", "*", "~", "a\nb", "é"} {
		got, err := exec.Command("sh", "-c", "printf '[%s]' "+ShellWord(word)+" end").Output()
		if err != nil || string(got) != "["+word+"][end]" {
			t.Errorf("%q came out as %q, %v", word, got, err)
		}
	}
}
