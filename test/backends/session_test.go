package backends

import (
	"strings"
	"testing"
	"time"

	"skilld/client"
	"skilld/internal/testdaemon"
)

func checkSession(t *testing.T, d *testdaemon.Daemon) {
	id := must(d.OpenSession(t.Context(), client.SessionRequest{Limits: client.Limits{Disk: "4MiB"}})).ID
	for _, c := range []struct {
		request client.Request
		want    string // status and stdout
	}{
		{client.Request{Command: "cd /tmp; export A=1; sleep 300 >/dev/null 2>&1 & export PID=$!"}, "ok "},
		{client.Request{Command: "sleep 30", Limits: client.Limits{Timeout: "100ms"}}, "timeout "},
		{client.Request{Command: "kill $PID && echo $A $PWD; cat", Stdin: "in"}, "ok 1 /tmp\nin"},
		{client.Request{Command: "echo x >/mnt/user-data/workspace/a.key"}, "failed "},
		{client.Request{Command: "[ -t 0 ] && echo $A", Terminal: &client.Terminal{}}, "ok 1\r\n"},
		// The session is at rest by the next one, and must be measured again.
		{client.Request{}, ""},
		{client.Request{Command: "sleep .7"}, "ok "},
		{client.Request{Command: "for f in 1 2 3; do head -c 3M /dev/zero >$f; done; sleep 8"}, "disk_limit "},
	} {
		if c.want == "" {
			if _, err := d.DialPort(t.Context(), id, 81); err == nil || !strings.Contains(err.Error(), "connection refused") {
				t.Errorf("a closed port: %v", err)
			}
			time.Sleep(1200 * time.Millisecond)
			d.Write("another writer's file", strings.Repeat("x", 16<<20))
			continue
		}
		c.request.Session = id
		if result := must(d.Execute(t.Context(), c.request)); result.Status+" "+result.Stdout != c.want {
			t.Errorf("%s: got %+v, want %q", c.request.Command, result, c.want)
		}
	}
	must(0, d.EndSession(t.Context(), id))
}
