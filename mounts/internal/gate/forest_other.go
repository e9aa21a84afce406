//go:build !linux

package gate

import "os"

func (f *Forest) serve(dev *os.File, uid, gid uint32) error {
	return (&Gate{Target: f.Target}).Serve(dev, uid, gid)
}
