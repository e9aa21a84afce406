package httpapi

import "golang.org/x/sys/unix"

// pollPeerClosed is how poll reports the end of a TCP client's data.
const pollPeerClosed = unix.POLLHUP

func socketPeer(fd int) *uint32 {
	peer, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return nil
	}
	return &peer.Uid
}
