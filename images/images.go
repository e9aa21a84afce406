// Package images owns the root file systems that scripts run on: an image made
// of the host's programs, and a store of OCI images that serves every backend.
//
// A [Store] flattens each image once, when it is pulled, imported or copied from an
// engine. The native backend mounts the resulting folder, and an engine loads the same
// files as one layer. Sets of installed [Packages] lie beside the images. Both are
// built in a scratch folder and appear by one rename, so no reader sees half of one.
// An open [Image] or set has a lease on its folder, and nothing deletes it until Close.
package images

import (
	"os"

	"skilld/images/internal/hostimage"
	"skilld/internal/lease"
	"skilld/sandbox"
)

// HostName is the name of the image that [Host] makes.
const HostName = "host"

// Default is the image for a backend that cannot show the host's programs.
// Node's official image has bash, python3, git and curl too.
const Default = "node:24-bookworm"

// Image is a root file system that is ready for a backend.
type Image struct {
	Name string
	// Digest is that of the image's manifest, or an engine's id for its own. The host image has none.
	Digest string
	Root   sandbox.Image
	// Env holds PATH and the image's other variables, as NAME=value.
	Env []string
	// Programs says which interpreters the host image found.
	Programs []Program

	lease *lease.Lease
}

// Close lets a stored image be deleted again. Call it once no sandbox that was
// prepared from the image is left.
func (i *Image) Close() error {
	i.lease.Release()
	return nil
}

// Program is the outcome of the search for one interpreter on the host.
type Program struct {
	Name string
	// Path is the same on the host and in the sandbox, or empty if none works.
	Path string
	// PassedOver names each earlier candidate and why it was not used.
	PassedOver []string
}

// Host returns a read-only image of the host's programs and libraries, with a
// made-up /etc and the interpreters that this process's PATH prefers. The
// hidden host paths stay out of it, provided that they exist by now.
func Host(hidden []string) (*Image, error) {
	host, err := hostimage.Build(hostimage.Host{Getenv: os.Getenv, OtherUser: os.Geteuid() == 0, Hidden: hidden})
	if err != nil {
		return nil, err
	}
	image := &Image{Name: HostName, Root: sandbox.Image{Entries: host.Entries}, Env: host.Env}
	for _, program := range host.Programs {
		image.Programs = append(image.Programs, Program(program))
	}
	return image, nil
}
