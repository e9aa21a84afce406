package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// unified stands for the v2 hierarchy among controller names, as it does in
// /proc/self/cgroup.
const unified = ""

// place is the process's cgroup in one hierarchy.
type place struct {
	path        string // as the process's cgroup namespace names it
	dir         string
	controllers string // all of the hierarchy's
}

// ownPlaces returns the process's cgroups by controller.
func ownPlaces() (map[string]place, error) {
	cgroups, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	mountinfo, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	return locate(string(cgroups), string(mountinfo)), nil
}

// locate leaves out a hierarchy in which no mount shows the process's cgroup.
func locate(cgroups, mountinfo string) map[string]place {
	mounts := cgroupMounts(mountinfo)
	places := map[string]place{}
	for line := range strings.Lines(cgroups) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			continue
		}
		path := fields[2]
		for controller := range strings.SplitSeq(fields[1], ",") {
			for _, m := range mounts {
				if dir, ok := m.dirOf(path); ok && slices.Contains(m.controllers, controller) {
					places[controller] = place{path: path, dir: dir, controllers: fields[1]}
					break
				}
			}
		}
	}
	return places
}

type mount struct {
	root, point string
	controllers []string
}

// dirOf returns the folder in which the mount shows a cgroup. A container's
// mount may start below the hierarchy's root. A path or root with ".." lies
// outside the cgroup namespace, where names are hidden.
func (m mount) dirOf(path string) (string, bool) {
	rest, ok := strings.CutPrefix(path+"/", strings.TrimSuffix(m.root, "/")+"/")
	if !ok || strings.Contains("/"+rest, "/../") {
		return "", false
	}
	return filepath.Join(m.point, rest), true
}

// cgroupMounts lists the cgroup mounts, but for those that another one covers.
func cgroupMounts(mountinfo string) []mount {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var mounts []mount
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		if !strings.HasPrefix(after, "cgroup") {
			continue
		}
		head, tail := strings.Fields(before), strings.Fields(after)
		if len(head) < 5 {
			continue
		}
		m := mount{root: unescape.Replace(head[3]), point: unescape.Replace(head[4]), controllers: []string{unified}}
		if tail[0] == "cgroup" {
			m.controllers = strings.Split(tail[len(tail)-1], ",")
		}
		mounts = slices.DeleteFunc(mounts, func(old mount) bool { return old.point == m.point })
		mounts = append(mounts, m)
	}
	return mounts
}
