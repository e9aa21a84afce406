package deps

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"

	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/provision"
	"skilld/mounts"
)

// hostTool returns how a step starts micromamba or uv, each of which is one file.
// The host's is mounted, whatever the image. Without one it is the image's own.
func hostTool(name string) (program string, mounted []mounts.Mount) {
	// Micromamba's installer leaves a shell function, and this variable.
	for _, candidate := range []string{os.Getenv("MAMBA_EXE"), name} {
		if filepath.Base(candidate) != name {
			continue
		}
		// Neither a version manager's shim nor a program for macOS would start.
		if file, err := exec.LookPath(candidate); err == nil && isELF(file) {
			program = "/.skilld-tools/" + name
			return program, []mounts.Mount{{Host: file, Container: program}}
		}
	}
	return name, nil
}

func isELF(name string) bool {
	file, err := elf.Open(name)
	return err == nil && file.Close() == nil
}

// imageProgram returns the file of one of the image's programs, or nothing.
func (in installation) imageProgram(name string) string {
	return provision.ImageFiles(in.base.Image).LookPath(name, grants.NewEnv(in.base.Image.Env)["PATH"])
}
