// Package support provides the few files of skilld's own that a sandbox has: start-up
// code for interpreters, and wrappers that answer an installer's command from the
// packages that are there.
//
// [Folder] writes them once to a host folder that is named by a hash of its
// content. Runs mount it read-only at [Dir], and it never changes beneath one.
package support

import (
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Container paths. The wrappers also name [Dir] and [Bin].
const (
	Dir         = "/.skilld-support"
	NodePreload = Dir + "/proxy.cjs"
	TSConfig    = Dir + "/tsconfig.json"
	Bin         = Dir + "/bin"
	// Warm has the sitecustomize.py of package warm.
	Warm = Dir + "/warm"
)

var (
	//go:embed proxy.cjs
	nodePreload string
	//go:embed sitecustomize.py
	siteCustomize string
	//go:embed warm_sitecustomize.py
	warmSiteCustomize string
	//go:embed npm-wrapper.sh
	npmWrapper string
	//go:embed npm-prepared.cjs
	npmPrepared string
	//go:embed uv_wrapper.py
	uvWrapper string
)

// Wrappers returns the programs that get a wrapper in a sandbox, given those that it has.
// A wrapper stands for a missing program only where it can do that program's usual work.
func Wrappers(has func(program string) bool) (programs []string) {
	npm, bun := has("npm"), has("bun")
	if npm {
		programs = append(programs, "npm")
	}
	if npm || bun {
		programs = append(programs, "npx")
	}
	if bun {
		programs = append(programs, "bun", "bunx")
	}
	if has("python3") {
		programs = append(programs, "uv", "uvx")
		programs = append(programs, slices.DeleteFunc([]string{"pip", "pip3"}, has)...)
	}
	return programs
}

// WrapperNeeds returns the program with which a wrapper does a missing program's usual
// work, or nothing. A probe's sandbox has no wrappers to ask about.
func WrapperNeeds(program string) string {
	return map[string]string{"uv": "python3", "uvx": "python3", "pip": "python3", "pip3": "python3", "npx": "bun", "bunx": "bun"}[program]
}

// Folder returns the host folder to mount at [Dir], with these [Wrappers] in [Bin]. It
// is kept in parent under a hash of its content, so it never changes beneath a run.
func Folder(parent string, wrappers []string) (string, error) {
	files := map[string]string{
		"proxy.cjs": nodePreload, "tsconfig.json": "{}\n", "sitecustomize.py": siteCustomize,
		"npm-wrapper.sh": npmWrapper, "npm-prepared.cjs": npmPrepared, "uv_wrapper.py": uvWrapper, "warm/sitecustomize.py": warmSiteCustomize,
	}
	return store(parent, files, wrappers)
}

// Store is [Folder] for other files of skilld's own, which are given by name.
func Store(parent string, files map[string]string) (string, error) { return store(parent, files, nil) }

func store(parent string, files map[string]string, wrappers []string) (string, error) {
	hash := sha256.New()
	fmt.Fprintln(hash, wrappers)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintln(hash, name, len(files[name]), files[name])
	}
	dir := filepath.Join(parent, fmt.Sprintf("v1-%.12x", hash.Sum(nil)))
	if found, err := filepath.EvalSymlinks(dir); err == nil {
		return found, nil
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(parent, "draft")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(draft)
	if err := fill(draft, files, wrappers); err != nil {
		return "", err
	}
	// Another run may have been quicker.
	if err := os.Rename(draft, dir); err != nil && !os.IsExist(err) {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

func fill(dir string, files map[string]string, wrappers []string) error {
	bin, warm := filepath.Join(dir, "bin"), filepath.Join(dir, "warm")
	err := errors.Join(os.Mkdir(bin, 0o755), os.Chmod(bin, 0o755), os.Mkdir(warm, 0o755), os.Chmod(warm, 0o755), os.Chmod(dir, 0o755))
	for name, content := range files {
		err = errors.Join(err, write(filepath.Join(dir, name), content))
	}
	for _, program := range wrappers {
		wrapper := "../npm-wrapper.sh"
		if strings.HasPrefix(program, "uv") || strings.HasPrefix(program, "pip") {
			wrapper = "../uv_wrapper.py"
		}
		err = errors.Join(err, os.Symlink(wrapper, filepath.Join(bin, program)))
	}
	return err
}

func write(name, content string) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.WriteString(content); err != nil {
		return err
	}
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	if err := file.Chmod(mode); err != nil {
		return err
	}
	return file.Sync()
}
