package diagnose

import (
	"strings"
	"testing"
)

func TestStderrHints(t *testing.T) {
	for stderr, want := range map[string]string{
		"bash: line 1: jq: command not found\n": "The program jq is missing.",
		"sh: 1: jq: not found\n":                "The program jq is missing.",
		"Error: spawnSync ffmpeg ENOENT\n":      "The program ffmpeg is missing.",
		"  File \"subprocess.py\", line 1950, in _execute_child\n    raise child_exception_type(errno_num, err_msg, err_filename)\n" +
			"FileNotFoundError: [Errno 2] No such file or directory: 'soffice'\n": "The program soffice is missing.",
		`TypeError: Unknown file extension ".ts" for /x.ts`:             "This Node cannot run TypeScript.",
		"user bob: not found\n":                                         "",
		"FileNotFoundError: [Errno 2] No such file or directory: 'x'\n": "",
	} {
		got := strings.Join(stderrHints([]byte(stderr)), " ")
		if !strings.HasPrefix(got, want) || want == "" && got != "" || noRoute().MatchString(stderr) {
			t.Errorf("for %q the hint is %q, want %q", stderr, got, want)
		}
	}
}
