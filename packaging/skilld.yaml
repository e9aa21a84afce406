# The skilld service's configuration. Each key is described in
# /usr/share/doc/skilld/docs/configuration.md. After a change:
#
#   sudo -u skilld skilld policy check --config /etc/skilld/skilld.yaml
#   sudo systemctl reload skilld
version: 1

# Folders of skills. The last source wins a name.
sources:
  - {name: public, path: /var/lib/skilld/skills/public}
  - {name: custom, path: /var/lib/skilld/skills/custom}

# Workspaces, images and the audit log.
state: /var/lib/skilld/state

# It must equal ListenStream in skilld.socket, which also sets the socket's mode
# and group: root and the members of the group skilld may call.
socket: /run/skilld.sock

# native, docker or containerd; auto takes the first that works.
#backend: auto

# Refuse to run where a watchdog, not a cgroup, would enforce the limits.
#require_cgroups: true

# Allow free-form shell commands, and not only the skills' scripts.
#commands: true

# With a timeout above two minutes, raise TimeoutStopSec in skilld.service too.
#limits: {timeout: 120s, memory: 1GiB, cpus: 1, pids: 256, output: 10MiB, disk: 1GiB}

# Host folders that scripts see. The user skilld needs access to them.
#mounts:
#  - {host_path: /srv/reports, container_path: /reports, read_only: false}

# The first rule that matches decides. Rules such as this one need /dev/fuse.
#permissions:
#  - {operations: [read, write], paths: ["/**/.env", "/**/*.pem"], mode: deny}

# Settings for one skill.
#skills:
#  custom/video-encode:
#    limits: {memory: 4GiB, cpus: 4}

# With profiles, a caller that matches none is refused.
#profiles:
#  support: {uids: [1001], use: ["ticket-*"], limits: {timeout: 30s}}
