package diagnose

import (
	"fmt"
	"path"

	"skilld/mounts"
)

var notPermitted = errnoPattern("EACCES", "permission denied", `: \d+: cannot create (\S+): Permission denied$`)

// besideWorkspace explains a failure to change /mnt/user-data itself, which its mode forbids.
func (e *ending) besideWorkspace(name string) string {
	target := absolute(e.dirs()[0], name)
	if _, mounted := e.Plan.HostPath(target); path.Dir(target) != mounts.UserData || mounted {
		return ""
	}
	return fmt.Sprintf("%.200q cannot be made: %s holds only workspace, uploads and outputs. Write in one of those, or in /tmp.", name, mounts.UserData)
}
