package watch

import (
	"io/fs"
	"syscall"
	"time"
)

// Stamp is all that stat knows of one version of a file. It is comparable.
type Stamp struct {
	device, inode     uint64
	uid, gid          uint32
	mode              fs.FileMode
	size              int64
	modified, changed int64
}

// StampOf returns the stamp of a result of os.Stat or os.Lstat.
func StampOf(info fs.FileInfo) Stamp {
	stat := info.Sys().(*syscall.Stat_t)
	device, changed := deviceAndChange(stat)
	return Stamp{
		device: device, inode: stat.Ino,
		uid: stat.Uid, gid: stat.Gid,
		mode: info.Mode(), size: info.Size(),
		modified: info.ModTime().UnixNano(), changed: changed,
	}
}

// Changed returns the file's ctime, which no program can set back.
func (s Stamp) Changed() time.Time { return time.Unix(0, s.changed) }
