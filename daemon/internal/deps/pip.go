package deps

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/manifest"
	"skilld/mounts"
)

var requirementFiles = []string{"--requirement=" + manifest.Requirements, "--constraint=" + manifest.Constraints}

func installPip(ctx context.Context, b *build) (*versions, error) {
	// With hashes, the requirements pin every package themselves.
	if b.pinned != nil && !bytes.Contains(b.manifest.Files[manifest.Requirements], []byte("--hash")) {
		constraints := slices.Clone(b.manifest.Files[manifest.Constraints])
		for _, p := range b.pinned.Packages {
			constraints = fmt.Appendf(constraints, "%s==%s\n", p.Name, p.Version)
		}
		if err := b.write(manifest.Constraints, constraints); err != nil {
			return nil, err
		}
	}
	install := pipOnImage
	if b.on != nil {
		install = pipOnConda
	} else if b.usesUV() {
		install = uvOnImage
	}
	if err := install(ctx, b); err != nil {
		return nil, err
	}
	return pipVersions(b)
}

func (b *build) pipEnv() grants.Env {
	env := grants.Env{
		"PIP_INDEX_URL": b.index.String(), "PIP_EXTRA_INDEX_URL": "", "PIP_CONFIG_FILE": os.DevNull, "PIP_NO_INPUT": "1", "PIP_RETRIES": "2",
		"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_PROGRESS_BAR": "off",
	}
	if b.index.Scheme == "http" {
		env["PIP_TRUSTED_HOST"] = b.index.Host
	}
	return env
}

var pipInstall = slices.Concat([]string{"python3", "-m", "pip", "install", "--no-cache-dir", "--no-warn-script-location", "--no-warn-conflicts"}, requirementFiles)

// pipWithoutBuilds is pip, unable to start a process, which is how it runs a package's
// code. --only-binary would let URLs through, and would settle for older versions.
const (
	needsBuild       = "skilld: this step builds nothing"
	pipWithoutBuilds = `import runpy, sys
def refuse(event: str, args: object) -> None:
    if event in ("subprocess.Popen", "os.exec", "os.fork", "os.posix_spawn", "os.system"):
        raise PermissionError("` + needsBuild + `")
getattr(sys, "addaudithook", lambda _: sys.exit("` + needsBuild + `"))(refuse)
runpy.run_module("pip", run_name="__main__", alter_sys=True)`
)

// pipOnImage downloads through the shared cache, and installs without it. If a
// package has to be built, the second step fetches all by itself.
func pipOnImage(ctx context.Context, b *build) error {
	cache, err := b.openDownloads(ctx, "pip")
	if err != nil {
		return err
	}
	defer cache.Release()
	err = b.run(ctx, step{
		command: slices.Concat([]string{"python3", "-c", pipWithoutBuilds, "download", "--dest=wheels", "--cache-dir=" + downloadsPath}, requirementFiles),
		env:     b.pipEnv(), mounts: cache.writable(), quiet: true,
	})
	from := []string{"--no-index", "--find-links=wheels"}
	if failed, ok := errors.AsType[*stepError](err); ok && strings.Contains(failed.output, needsBuild) {
		from = nil
	} else if err != nil {
		return err
	}
	return b.run(ctx, step{command: slices.Concat(pipInstall, []string{"--target=python"}, from), env: b.pipEnv()})
}

// pipOnConda installs only what the conda set lacks, which --user does and --target
// does not. That Python is a package's code itself, so it gets no shared cache.
func pipOnConda(ctx context.Context, b *build) error {
	const script = `site=$(python3 -m site --user-site) && mkdir -p "$site" "$PYTHONUSERBASE/bin" && "$@" --user &&
rmdir python && mv "$site" python && mv "$PYTHONUSERBASE/bin" python/`
	env := b.pipEnv()
	env["PYTHONUSERBASE"], env["PYTHONNOUSERSITE"] = mounts.WorkspaceDir+"/user", ""
	return b.run(ctx, step{command: slices.Concat([]string{"sh", "-c", script, "sh"}, pipInstall), env: env})
}

func (in installation) usesUV() bool {
	_, fromHost := hostTool("uv")
	return in.on == nil && !in.caller.Snapshot.Config.Dependencies.NoUV && (fromHost != nil || in.imageProgram("uv") != "")
}

// uvOnImage installs wheels through the shared cache. That can fail, or settle for
// older versions, so a second step may build, and corrects the result.
func uvOnImage(ctx context.Context, b *build) error {
	cache, err := b.openDownloads(ctx, "uv")
	if err != nil {
		return err
	}
	defer cache.Release()
	program, tool := hostTool("uv")
	install := slices.Concat([]string{program, "pip", "install", "--no-config", "--python=python3", "--target=python", "--link-mode=copy"}, requirementFiles)
	env := grants.Env{"UV_INDEX_URL": b.index.String(), "UV_PYTHON_DOWNLOADS": "never", "UV_NO_WRAP": "1", "UV_NO_PROGRESS": "1"}
	err = b.run(ctx, step{
		command: slices.Concat(install, []string{"--no-build", "--cache-dir=" + downloadsPath}), env: env, mounts: append(cache.writable(), tool...), quiet: true,
	})
	if failed, ok := errors.AsType[*stepError](err); ok && failed.absent {
		return pipOnImage(ctx, b) // the host's uv needs another C library than the image has
	} else if err != nil && (!ok || !failed.exited) {
		return err
	}
	if err := b.run(ctx, step{command: slices.Concat(install, []string{"--upgrade", "--exact", "--no-cache"}), env: env, mounts: tool}); err != nil {
		return err
	}
	// --compile-bytecode would leave out what the first step installed.
	err = b.run(ctx, step{command: []string{"python3", "-I", "-m", "compileall", "-qq", "-j0", "python"}, offline: true, quiet: true})
	if failed, ok := errors.AsType[*stepError](err); ok && failed.exited {
		return nil // packages ship files that are not Python 3, and pip passes over them too
	}
	return err
}

// pipVersions reads the metadata of what was installed.
func pipVersions(b *build) (*versions, error) {
	var files []string
	err := b.inScratch(func(root *os.Root) (err error) {
		// An install script may have put a FIFO in the folder's place.
		if info, err := root.Lstat("workspace/python"); err != nil || !info.IsDir() {
			return &stepError{cause: "the installer left no folder of packages"}
		}
		files, err = fs.Glob(root.FS(), "workspace/python/*.dist-info")
		return err
	})
	got := &versions{Installer: manifest.Pip}
	field := func(name string, metadata []byte) string {
		if match := regexp.MustCompile(`(?m)^` + name + `: *(\S+)`).FindSubmatch(metadata); match != nil {
			return strings.ToLower(string(match[1]))
		}
		return ""
	}
	for _, file := range files {
		metadata, _ := b.read(path.Join("..", file, "METADATA"))
		if p := (version{Name: field("Name", metadata), Version: field("Version", metadata)}); p.plain() {
			got.Packages = append(got.Packages, p)
		}
	}
	return got, err
}
