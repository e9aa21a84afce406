package fileapi

import (
	"errors"
	"syscall"

	"skilld/internal/refusal"
	"skilld/internal/regular"
	"skilld/mounts/internal/guard"
)

// refuse turns an error into a refusal for a caller who asked for name. The
// refusal holds no host path.
func refuse(name string, err error) error {
	if _, code := refusal.Of(err); err == nil || code != "internal" || errors.Is(err, guard.Pending) {
		return err
	}
	if denied, ok := errors.AsType[*guard.Error](err); ok {
		switch denied.Errno {
		case syscall.EACCES:
			return refusal.Forbidden.Errorf("path_denied", "%w", denied)
		case syscall.EROFS:
			return refusal.Forbidden.Errorf("read_only", "%w", denied)
		case syscall.EBUSY:
			return refusal.Forbidden.Errorf("protected_path", "%w", denied)
		}
	}
	if errors.Is(err, ErrOutside) {
		return refusal.Forbidden.Errorf("outside_mounts", "%q leads outside the workspace and the skills", name)
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.ENOENT:
		return refusal.NotFound.Errorf("file_not_found", "%q does not exist", name)
	case syscall.EISDIR:
		return refusal.Conflict.Errorf("is_a_folder", "%q is a folder", name)
	case syscall.ENOTDIR:
		return refusal.Conflict.Errorf("not_a_folder", "%q, or a part of it, is not a folder", name)
	case syscall.ENXIO:
		return refusal.Conflict.Errorf("not_a_regular_file", "%q is not a regular file", name)
	case syscall.ENOTEMPTY:
		return refusal.Conflict.Errorf("folder_not_empty", "the folder %q is not empty; delete it recursively", name)
	case syscall.ELOOP:
		return refusal.Conflict.Errorf("symlink_loop", "%q passes too many symlinks, or changed while it was in use", name)
	case syscall.ENAMETOOLONG, syscall.EILSEQ:
		return refusal.Invalid.Errorf("invalid_path", "%q: %w", name, errno)
	case syscall.EACCES, syscall.EPERM:
		return refusal.Forbidden.Errorf("permission_denied", "the mode or owner of %q, or of its folder, does not allow this", name)
	case syscall.EROFS:
		return refusal.Forbidden.Errorf("read_only", "%q is read-only", name)
	case syscall.EBUSY:
		return refusal.Forbidden.Errorf("protected_path", "%q is a mount, and cannot be deleted", name)
	case syscall.ENOSPC, syscall.EDQUOT:
		return refusal.Unavailable.Errorf("no_space", "%q: %w", name, errno)
	case syscall.EMFILE, syscall.ENFILE:
		return refusal.Busy.Errorf("overloaded", "%q: skilld has %w; try again shortly", name, errno)
	case syscall.ENOSYS:
		return refusal.Unavailable.Errorf("kernel_too_old", "file access needs openat2, from Linux 5.6")
	}
	return refusal.Internal.Errorf("internal", "%q: %w", name, regular.Cause(err))
}
