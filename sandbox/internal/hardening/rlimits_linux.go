package hardening

import "golang.org/x/sys/unix"

// Rlimits returns a script's resource limits, by resource. A file size or a
// number of processes that is zero sets none. No limit passes the caller's own.
func Rlimits(fileSize, processes int64) (map[int]unix.Rlimit, error) {
	limits := map[int]unix.Rlimit{}
	// A core limit of 1, unlike 0, also keeps a dump from a host's pipe handler.
	for resource, value := range map[int]int64{unix.RLIMIT_CORE: 1, unix.RLIMIT_FSIZE: fileSize, unix.RLIMIT_NPROC: processes} {
		if value == 0 {
			continue
		}
		var own unix.Rlimit
		if err := unix.Getrlimit(resource, &own); err != nil {
			return nil, err
		}
		lowered := min(uint64(value), own.Max)
		limits[resource] = unix.Rlimit{Cur: lowered, Max: lowered}
	}
	return limits, nil
}
