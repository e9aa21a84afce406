// Package gitconfig holds the system-wide git settings of a sandbox. Each backend
// adds the file, so that it is there on every image, and GIT_CONFIG_SYSTEM names it.
package gitconfig

// Path is the file's place in a sandbox.
const Path = "/.skilld-gitconfig"

// Text lets a first commit work, and yields to the image's own settings. A mounted
// repository can belong to a user whom the sandbox has no name for.
const Text = `[user]
	name = skill
	email = skill@skilld.invalid
[safe]
	directory = *
[include]
	path = /etc/gitconfig
`
