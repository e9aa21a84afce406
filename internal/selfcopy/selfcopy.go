// Package selfcopy makes a copy of skilld that any user can run in any image, as a
// container's init and a session's agent must. The original may be private, may be
// replaced while we run, and may need the host's C library, which is then copied too.
package selfcopy

import (
	"crypto/rand"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/lease"
)

const (
	// Variable names a Linux build of skilld to use as init.
	Variable = "SKILLD_LINUX_BINARY"

	programName = "skilld-init"
	loaderName  = "ld.so"
)

// Program is a copy in the state folder.
type Program struct {
	Dir   string       // on the host
	Args  []string     // that start it in a sandbox
	Lease *lease.Lease // keeps sweeps from it
}

// linuxBinary returns the path of the program to copy.
func linuxBinary(system string) (string, error) {
	if path := os.Getenv(Variable); path != "" {
		return path, nil
	}
	if system == "linux" {
		return "/proc/self/exe", nil
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	if self, err = filepath.EvalSymlinks(self); err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(self), "skilld-linux-"+runtime.GOARCH)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("containers need a Linux build of skilld at %[1]s, or named by %[2]s; make it with "+
			"`CGO_ENABLED=0 GOOS=linux go build -o %[1]s ./cmd/skilld`", path, Variable)
	}
	return path, nil
}

// Install makes or finds the copy in a folder of root's. Target is where sandboxes will mount it.
func Install(root, target string) (_ *Program, err error) {
	if err := os.MkdirAll(root, 0o700); err != nil {
		return nil, err
	}
	if root, err = filepath.EvalSymlinks(root); err != nil {
		return nil, err
	}
	path, err := linuxBinary(runtime.GOOS)
	if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	if err := unix.Stat(path, &st); err != nil {
		return nil, fmt.Errorf("find the Linux build of skilld, %s: %w", path, err)
	}
	identity := sha256.Sum256(fmt.Append(nil, st.Ino, st.Size, st.Mtim, st.Ctim))
	name := fmt.Sprintf("binary-%x", identity[:8])
	held, err := lease.WaitFor(time.Minute, filepath.Join(root, name), lease.Shared|lease.Create)
	if err != nil {
		return nil, err
	}
	b := &Program{Dir: filepath.Join(root, name, "files"), Args: []string{target + "/" + programName}, Lease: held}
	removeAbandoned(filepath.Dir(b.Dir))
	if _, err := os.Stat(b.Dir); err != nil {
		if err := copyProgram(path, b.Dir); err != nil {
			held.Release()
			return nil, fmt.Errorf("copy %s for containers: %w", path, err)
		}
	}
	if _, err := os.Stat(filepath.Join(b.Dir, loaderName)); err == nil {
		b.Args = append([]string{target + "/" + loaderName, "--library-path", target}, b.Args...)
	}
	return b, nil
}

// Sweep deletes the copies that nobody uses, in a root that holds nothing else.
func Sweep(root string) {
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if held, err := lease.Try(filepath.Join(root, entry.Name()), lease.Exclusive); err == nil {
			// The files go first and at once, so that half of them never pass for a copy.
			dir := filepath.Join(root, entry.Name())
			if err := os.Rename(filepath.Join(dir, "files"), filepath.Join(dir, "partial")); err == nil || errors.Is(err, os.ErrNotExist) {
				_ = os.RemoveAll(dir)
			}
			held.Release()
		}
	}
}

// removeAbandoned deletes the halves of copies whose makers were killed.
func removeAbandoned(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if partial := filepath.Join(dir, entry.Name()); strings.HasPrefix(entry.Name(), "partial-") {
			if held, err := lease.Try(partial, lease.Exclusive); err == nil {
				_ = os.RemoveAll(partial)
				held.Release()
			}
		}
	}
}

// copyProgram makes dir, whole or not at all.
func copyProgram(program, dir string) error {
	files := map[string]string{programName: program}
	if err := addLibraries(files, program); err != nil {
		return err
	}
	partial := filepath.Join(filepath.Dir(dir), "partial-"+rand.Text())
	held, err := lease.WaitFor(time.Second, partial, lease.Exclusive|lease.Create)
	if err != nil {
		return err
	}
	defer held.Release()
	defer os.RemoveAll(partial)
	for name, source := range files {
		if err := copyFile(source, filepath.Join(partial, name)); err != nil {
			return err
		}
	}
	if err := os.Chmod(partial, 0o755); err != nil {
		return err
	}
	if err := os.Rename(partial, dir); !errors.Is(err, os.ErrExist) { // another skilld was quicker
		return err
	}
	return nil
}

// addLibraries adds the loader and the libraries that a file needs, if any.
func addLibraries(files map[string]string, path string) error {
	file, err := elf.Open(path)
	if err != nil {
		return fmt.Errorf("it is not a Linux program: %w", err)
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP && files[loaderName] == "" {
			loader, err := io.ReadAll(segment.Open())
			if err != nil {
				return err
			}
			files[loaderName] = strings.TrimRight(string(loader), "\x00")
		}
	}
	libraries, err := file.ImportedLibraries()
	if err != nil {
		return err
	}
	for _, name := range libraries {
		if files[name] != "" {
			continue
		}
		if files[name] = findLibrary(name); files[name] == "" {
			return fmt.Errorf("it needs the library %s; build it with CGO_ENABLED=0", name)
		}
		if err := addLibraries(files, files[name]); err != nil {
			return err
		}
	}
	return nil
}

// findLibrary looks in the folders from which this process has loaded files.
func findLibrary(name string) string {
	maps, _ := os.ReadFile("/proc/self/maps")
	self, _ := os.Executable()
	for line := range strings.Lines(string(maps)) {
		if start := strings.IndexByte(line, '/'); start >= 0 && !strings.HasPrefix(line[start:], self) {
			path := filepath.Join(filepath.Dir(line[start:]), name)
			if _, err := os.Stat(path); err == nil {
				return path
			}
		}
	}
	return ""
}

func copyFile(source, target string) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.Create(target)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	// A copy cut short by a crash would be used for ever.
	return errors.Join(err, to.Chmod(0o755), to.Sync(), to.Close())
}
