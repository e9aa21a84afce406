package regular

import (
	"errors"
	"slices"
	"syscall"
)

// HostFault reports whether an error comes from a host that is short of
// descriptors or memory, or from a failing disk. Such an error says nothing about
// the file, which must not be taken for missing, empty or damaged.
func HostFault(err error) bool {
	faults := []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EIO}
	return slices.ContainsFunc(faults, func(fault error) bool { return errors.Is(err, fault) })
}
