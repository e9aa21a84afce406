package httpapi

import "golang.org/x/sys/unix"

// pollPeerClosed is how poll reports the end of a TCP client's data.
const pollPeerClosed = unix.POLLRDHUP

func socketPeer(fd int) *uint32 {
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return nil
	}
	return &peer.Uid
}
