package grants

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"
)

// withoutNetfilter runs a command under a seccomp filter by which the kernel seems to have no nftables.
const withoutNetfilter = `
import ctypes, os, struct, sys
load, equal, answer = 0x20, 0x15, 0x06
steps = [(load, 0, 0, 0), (equal, 0, 3, %d), (load, 0, 0, 32), (equal, 0, 1, %d), (answer, 0, 0, 0x50000 | %d), (answer, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0 and prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])`

func TestWithoutNftablesTheProxyVariablesStillWork(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	api := s.newAPI(false)
	s.Wrapper = []string{"python3", "-c", fmt.Sprintf(withoutNetfilter, unix.SYS_SOCKET, unix.NETLINK_NETFILTER, unix.EPROTONOSUPPORT)}
	s.configure(fmt.Sprintf("network: {allow: [%q, api.test]}", api.host))
	const cause = "the kernel needs the modules nf_tables"
	s.contains(s.cli(6, "exec", "curl -sS "+api.URL+"; curl -sS --noproxy '*' api.test"), "hello\n", "must be told to use the HTTP proxy", cause)
	s.contains(s.cli(0, "doctor"), "only clients that use $HTTPS_PROXY", cause)
}
