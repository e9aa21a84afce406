package httpapi

import "golang.org/x/sys/unix"

func socketPeer(fd int) *uint32 {
	peer, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return nil
	}
	return &peer.Uid
}
