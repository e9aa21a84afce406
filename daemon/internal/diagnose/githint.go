package diagnose

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"skilld/internal/regular"
	"skilld/internal/text"
	"skilld/mounts"
)

var noRepository = regex(`fatal: not a git repository(.+)`)

// unmountedRepository says what to mount when --dir is a checkout whose repository lies
// outside it. skilld never mounts that by itself, since a script can write a .git file. For
// the same reason, a hint names only a folder above --dir, or a repository that names --dir.
func (e *ending) unmountedRepository(words string) string {
	if e.spec.Layout.Dir == "" {
		return ""
	}
	dir, _ := e.Plan.HostPath(mounts.WorkspaceDir)
	written, gitDir := readGitFile(dir)
	if written == "" {
		// With the second, git was started outside /mnt.
		if onHost(dir+"/.git") || strings.Contains(words, "up to mount point /)") || strings.HasPrefix(words, ":") {
			return ""
		}
		return enclosingHint(dir, "a subfolder")
	}
	if _, mounted := e.Plan.ContainerPath(gitDir); !strings.HasPrefix(words, ":") || gitDir == "" || mounted {
		return ""
	}
	if _, back := readPathFile(gitDir+"/gitdir", ""); back == dir+"/.git" && filepath.Base(filepath.Dir(gitDir)) == "worktrees" {
		if !path.IsAbs(written) {
			written = path.Join(mounts.WorkspaceDir, written)
		}
		return fmt.Sprintf("The working folder is a linked git worktree, and its repository is not mounted. "+
			"The operator can add `mounts: [{host_path: %q, container_path: %q}]` to the configuration, with `read_only: false` for commits.",
			filepath.Join(gitDir, "../.."), path.Join(written, "../.."))
	}
	if hint := enclosingHint(dir, "a submodule"); hint != "" && isSubmodule(dir) {
		return hint
	}
	return "The working folder's .git file leads to a repository that is not mounted. The operator can check that path, and mount it at the same place."
}

// enclosingHint names the nearest checkout above dir that is no submodule.
func enclosingHint(dir, what string) string {
	for top := filepath.Dir(dir); top != "/"; top = filepath.Dir(top) {
		if onHost(top+"/.git") && !isSubmodule(top) {
			return fmt.Sprintf("The working folder is %s of a git checkout, whose repository is not mounted. Give `--dir %s`, and work in %s.",
				what, text.ShellWord(top), text.ShellWord(dir[len(top)+1:]))
		}
	}
	return ""
}

func isSubmodule(dir string) bool {
	_, gitDir := readGitFile(dir)
	return strings.Contains(gitDir, "/modules/") && filepath.Base(filepath.Dir(gitDir)) != "worktrees"
}

func readGitFile(dir string) (written, resolved string) { return readPathFile(dir+"/.git", "gitdir: ") }

// readPathFile returns the path that one of git's files holds after a prefix, and where
// that leads. Each is empty if there is none.
func readPathFile(name, prefix string) (written, resolved string) {
	data, err := regular.Read(os.OpenFile, name, 4096)
	written, ok := strings.CutPrefix(strings.TrimRight(string(data), "\r\n"), prefix)
	if err != nil || !ok {
		return "", ""
	}
	if resolved = written; !filepath.IsAbs(written) {
		resolved = filepath.Dir(name) + "/" + written
	}
	resolved, _ = filepath.EvalSymlinks(resolved)
	return written, resolved
}

func onHost(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
