version: 1
sources:
  - {name: public, path: skills/public}
skills_path: /mnt/skills
language: en
scan:
  mode: warn
  exceptions:
    - {skill: ticket, reason: Reviewed., sha256: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
backend: native
state: state
socket: s.sock
socket_mode: 0660
socket_group: 0
extensions_config: extensions_config.json
require_cgroups: no
gate: auto
log_level: WARN
audit: {max_size: 1MiB, keep: 2}
capacity: {runs: 4, memory: 8GiB, queue: 0, wait: 30s, pool: 2}
workspaces: {quota: 1GiB, idle_expiry: 24h}
upstream_proxy: none
listen: {address: "localhost:0", hosts: [skilld.example.com], origins: ["https://app.example.com"]}
dependencies:
  prepare: manual
  pip_index: http://127.0.0.1:1/simple/
  npm_registry: http://127.0.0.1:1/
  allow: ["127.0.0.1:1"]
  limits: {timeout: 5m}
image: host
scripts: ["scripts/**"]
commands: false
mounts:
  - {host_path: ./reports, container_path: /reports, read_only: false}
permissions:
  - {operations: [read, write], paths: ["/reports/private/**"], mode: deny}
limits: &limits {timeout: 60, memory: 512MiB, cpus: 0.5, pids: 64, output: 1048576, disk: 1GiB}
skills:
  public/ticket:
    limits: {<<: *limits, timeout: 10m}
    packages: {pip: ["requests>=2"], npm: ["sharp@^0.34"]}
    network: {allow: ["127.0.0.1:1"]}
    secrets: {TOKEN: {file: support.token}, HOME_FOLDER: {env: HOME}}
    permissions:
      - {operations: [read], paths: ["/reports/private/**"]}
profiles:
  admin: {uids: [1000], admin: true, commands: true}
  support:
    token_file: support.token
    use: ["ticket*"]
    permissions:
      - {operations: [write], paths: ["/reports/**"], mode: deny}
expect:
  - {operation: write, path: /reports/a.md, verdict: allow, profile: admin}
  - {operation: write, path: /reports/a.md, verdict: deny, profile: support}
  - {operation: read, path: /reports/private/b.md, verdict: deny, profile: admin}
  - {operation: read, path: /reports/private/b.md, verdict: allow, profile: admin, skill: ticket}
