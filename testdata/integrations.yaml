# The daemon of the Python and JavaScript tests, which serves the skill report. Its rules need FUSE.
version: 1
sources: [{name: public, path: skills}]
state: state
socket: skilld.sock
backend: native
commands: true
limits: {timeout: 30s, output: 256KiB, disk: 64MiB}
permissions:
  - {operations: [write], paths: ["/**/*.key"], mode: deny}
  - {operations: [read], paths: ["/**/*.secret"], mode: deny}
