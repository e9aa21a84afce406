package httpapi

import (
	"crypto/rand"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestSlowClientsHoldNothingForEver(t *testing.T) {
	for perSecond, gets := range map[int]bool{0: false, 1: false, 1 << 10: false, 4 << 10: true} {
		synctest.Test(t, func(t *testing.T) {
			// slowly returns a connection whose other end moves so many bytes a second.
			slowly := func(move func(net.Conn, []byte) (int, error)) net.Conn {
				ours, theirs := net.Pipe()
				go func() {
					for perSecond > 0 {
						if _, err := move(theirs, make([]byte, perSecond)); err != nil {
							return
						}
						time.Sleep(time.Second)
					}
				}()
				return ours
			}
			sender, taker := slowly(net.Conn.Write), slowly(net.Conn.Read)
			_, readErr := io.CopyN(io.Discard, &deadlineReader{Reader: sender, setDeadline: sender.SetReadDeadline}, 1<<20)
			_, writeErr := io.CopyBuffer(&conn{Conn: taker}, io.LimitReader(rand.Reader, 1<<20), make([]byte, 4<<10))
			if (readErr == nil) != gets || (writeErr == nil) != gets {
				t.Errorf("at %d bytes a second: %v, %v", perSecond, readErr, writeErr)
			}
			sender.Close()
			taker.Close()
			time.Sleep(2 * time.Second)
		})
	}
}
