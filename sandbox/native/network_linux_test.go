package native

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestASocketOfTheMachinesIsNeverRouted(t *testing.T) {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(socket)
	if refuseOwnNamespace(socket) == nil {
		t.Error("a socket of our own namespace passed for a sandbox's")
	}
}
