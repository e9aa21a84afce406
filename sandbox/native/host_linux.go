package native

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"skilld/internal/refusal"
)

// hostUser is who a sandbox's processes are on the host.
type hostUser struct {
	uid, gid int
	// borrowed is set when skilld is root and the ids are not its own.
	borrowed bool
}

// unusedID is above the ranges that distributions, systemd and subuid hand out.
const unusedID = 0x7000_5c11

func chooseHostUser() (hostUser, error) {
	if os.Geteuid() != 0 {
		return hostUser{uid: os.Geteuid(), gid: os.Getegid()}, nil
	}
	uid, rootIsMapped, err := spareID("/proc/self/uid_map")
	if err != nil {
		return hostUser{}, unavailable(err)
	}
	gid, _, err := spareID("/proc/self/gid_map")
	switch {
	case err != nil:
		return hostUser{}, unavailable(err)
	case uid > 0 && gid > 0:
		return hostUser{uid, gid, true}, nil
	case rootIsMapped:
		return hostUser{gid: os.Getegid()}, nil
	}
	return hostUser{}, unavailable(errors.New("skilld is root in a user namespace with no other id, so a script would be root too"))
}

// spareID returns the id nearest below unusedID that our user namespace has, and
// whether its id 0 is someone else outside.
func spareID(mapFile string) (id int, rootIsMapped bool, err error) {
	ranges, err := readIDMap(mapFile)
	for _, r := range ranges {
		if r.first <= unusedID {
			id = max(id, min(r.first+r.count-1, unusedID))
		}
		rootIsMapped = rootIsMapped || r.first == 0 && r.outside != 0
	}
	return id, rootIsMapped, err
}

type idRange struct{ first, outside, count int }

func readIDMap(file string) (ranges []idRange, err error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("no user namespaces in this kernel: %w", err)
	}
	for line := range strings.Lines(string(text)) {
		var r idRange
		if _, err := fmt.Sscan(line, &r.first, &r.outside, &r.count); err != nil {
			return nil, fmt.Errorf("read %s: %w", file, err)
		}
		ranges = append(ranges, r)
	}
	return ranges, nil
}

// checkKernel wants mount_setattr, and RLIMIT_NPROC counted per user namespace.
func checkKernel() error {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return unavailable(err)
	}
	release := unix.ByteSliceToString(name.Release[:])
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor)
	if major < 5 || major == 5 && minor < 14 {
		return unavailable(fmt.Errorf("it needs Linux 5.14 or later, and this is %s; use the docker backend", release))
	}
	return nil
}

// explainSetUp adds the remedy to a failure to make or use namespaces.
func explainSetUp(err error) error {
	if !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EACCES) && !errors.Is(err, unix.ENOSPC) {
		return unavailable(err)
	}
	return unavailable(fmt.Errorf("%w; %s", err, remedy(err, os.ReadFile)))
}

func remedy(err error, readFile func(string) ([]byte, error)) string {
	is := func(setting, value string) bool {
		text, _ := readFile("/proc/sys/" + setting)
		return strings.TrimSpace(string(text)) == value
	}
	switch {
	case is("user/max_user_namespaces", "0"):
		return "user namespaces are switched off: set the sysctl user.max_user_namespaces to 15000 or so"
	case errors.Is(err, unix.ENOSPC):
		return "a limit on namespaces is reached: raise the user.max_*_namespaces sysctls"
	case is("kernel/unprivileged_userns_clone", "0"):
		return "user namespaces are for root only: set the sysctl kernel.unprivileged_userns_clone to 1"
	case is("kernel/apparmor_restrict_unprivileged_userns", "1"):
		self, _ := os.Executable()
		return fmt.Sprintf("AppArmor denies mounts in user namespaces (Ubuntu 24.04 and later): put "+
			"`abi <abi/4.0>, profile skilld %q flags=(unconfined) { userns, }` in /etc/apparmor.d/skilld "+
			"and run `sudo apparmor_parser -r /etc/apparmor.d/skilld`", self)
	}
	return "something forbids user namespaces or mounts in them; in a container, run it with " +
		"--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
}

func unavailable(err error) error {
	return refusal.Unavailable.Errorf("backend_unavailable", "the native backend cannot make a sandbox: %w", err)
}
