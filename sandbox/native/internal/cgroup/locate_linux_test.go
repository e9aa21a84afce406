package cgroup

import (
	"maps"
	"testing"
)

func TestLocate(t *testing.T) {
	tests := []struct {
		name, cgroups, mountinfo string
		want                     map[string]string
	}{
		{"v2", "0::/a.slice/b.scope\n",
			"1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:2 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n",
			map[string]string{unified: "/sys/fs/cgroup/a.slice/b.scope"}},
		{"hybrid with co-mounted controllers", "3:cpuset:/s\n2:cpu,cpuacct:/c\n1:memory:/m\n0::/\n",
			"1 0 0:1 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n2 0 0:2 / /cg/memory rw - cgroup cgroup rw,memory\n" +
				"3 0 0:3 / /cg/unified rw - cgroup2 cgroup2 rw\n",
			map[string]string{"cpu": "/cg/cpu,cpuacct/c", "cpuacct": "/cg/cpu,cpuacct/c", "memory": "/cg/memory/m", unified: "/cg/unified"}},
		{"a container's mount starts at its cgroup", "1:memory:/docker/x/sub\n",
			"1 0 0:1 /docker/x /cg rw - cgroup cgroup rw,memory\n", map[string]string{"memory": "/cg/sub"}},
		{"a mount root ends at a slash", "1:memory:/docker/xy\n",
			"1 0 0:1 /docker/x /cg rw - cgroup cgroup rw,memory\n", nil},
		{"the host's mount seen from a cgroup namespace", "0::/\n",
			"1 0 0:1 /../.. /cg rw - cgroup2 cgroup2 rw\n", nil},
		{"outside the cgroup namespace", "0::/../other\n",
			"1 0 0:1 / /cg rw - cgroup2 cgroup2 rw\n", nil},
		{"a covered mount", "0::/a/b\n",
			"1 0 0:1 / /cg rw - cgroup2 cgroup2 rw\n2 1 0:1 /a /cg rw - cgroup2 cgroup2 rw\n", map[string]string{unified: "/cg/b"}},
		{"odd characters", "0::/a b/c:d\\x2d\n",
			`1 0 0:1 /a\040b /c\040g rw - cgroup2  rw` + "\n", map[string]string{unified: `/c g/c:d\x2d`}},
		{"nothing", "", "", nil},
	}
	for _, test := range tests {
		got := map[string]string{}
		for controller, p := range locate(test.cgroups, test.mountinfo) {
			got[controller] = p.dir
		}
		if !maps.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestUnitOf(t *testing.T) {
	const manager = "/user.slice/user-7.slice/user@7.service"
	for path, want := range map[string]unit{
		"/":                       {},
		"/docker/abc":             {},
		"/system.slice/a.service": {name: "a.service", slice: "system.slice"},
		"/system.slice/a.service/x.slice/b.scope":  {name: "a.service", slice: "system.slice"},
		"/user.slice/user-7.slice/session-2.scope": {name: "session-2.scope", slice: "user-7.slice"},
		manager + "/app.slice/a.service":           {name: "a.service", slice: "app.slice", user: true},
		manager + "/init.scope":                    {name: "init.scope", user: true},
	} {
		if got := unitOf(path); got != want {
			t.Errorf("unitOf(%q) = %+v, want %+v", path, got, want)
		}
	}
}
