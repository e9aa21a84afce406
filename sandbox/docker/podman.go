package docker

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
)

// Podman serves Docker's API, but silently drops some settings and adds mounts of
// its own. This file makes up for the differences.

// oldestPodman is the first release that can change a container's limits through that API.
const oldestPodman = "5.1"

// podmanVersion returns nothing if the engine is not Podman.
func (c *connection) podmanVersion(ctx context.Context) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, "http://"+client.DummyHost+"/_ping", nil)
	if err != nil {
		return "", err
	}
	response, err := c.HTTPClient().Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	return response.Header.Get("Libpod-API-Version"), nil
}

// checkPodman does not ask which limits work, since on cgroup v2 Podman denies some
// that do. The container's init confirms each of them.
func (d *driver) checkPodman(version string, info system.Info) error {
	if versions.LessThan(version, oldestPodman) {
		return fmt.Errorf("the engine is Podman %s, which cannot change a container's limits; install %s or later", version, oldestPodman)
	}
	if d.runtime != "" && d.runtime != info.DefaultRuntime {
		return fmt.Errorf("the engine is Podman, whose socket ignores the runtime %q and would use %q; set `runtime` in its containers.conf",
			d.runtime, info.DefaultRuntime)
	}
	return nil
}

func adaptToPodman(host *container.HostConfig) error {
	// Podman ignores MaskedPaths. It ignores ReadonlyPaths too, but its own list holds ours.
	host.SecurityOpt = append(host.SecurityOpt, "mask="+strings.Join(host.MaskedPaths, ":"))

	// Unless something is mounted there, Podman makes the first three writable. On
	// Fedora and RHEL it puts the host's subscription keys in the last.
	host.Tmpfs = map[string]string{"/run": "ro", "/tmp": "ro", "/var/tmp": "ro", "/run/secrets": "ro,notmpcopyup"}
	for _, m := range host.Mounts {
		delete(host.Tmpfs, m.Target)
	}

	// Podman joins a mount's fields and parses them as CSV, so a comma in a path would
	// start an option. The older form of a bind splits at colons instead.
	breaksCSV := func(m mount.Mount) bool { return strings.ContainsAny(m.Source+m.Target, ",\"\r\n") }
	for _, m := range host.Mounts {
		if !breaksCSV(m) {
			continue
		}
		if strings.Contains(m.Source+m.Target, ":") {
			return fmt.Errorf("the engine is Podman, which cannot mount %q at %q: the paths hold a colon and also a comma, quote or line break", m.Source, m.Target)
		}
		access := "rw"
		if m.ReadOnly {
			access = "ro"
		}
		host.Binds = append(host.Binds, m.Source+":"+m.Target+":"+access)
	}
	host.Mounts = slices.DeleteFunc(host.Mounts, breaksCSV)
	return nil
}
