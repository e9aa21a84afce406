package lease

import "testing"

func TestOptionsOfNFS(t *testing.T) {
	for options, local := range map[string]bool{
		"rw,vers=4.2,hard,local_lock=none,addr=192.0.2.1": false,
		"rw,vers=3,local_lock=flock":                      false, // pins still reach the server
		"rw,vers=3,local_lock=posix":                      true,
		"rw,vers=4.2,local_lock=all":                      true,
		"rw,vers=3,nolock,local_lock=all":                 true,
	} {
		if keepsLocksLocal(options) != local {
			t.Errorf("%s: want %v", options, local)
		}
	}
}
