// Package manifest finds out which packages a script needs.
//
// [Read] gathers them from requirements.txt, pyproject.toml and package.json in
// each folder from the skill's top down to the script's, from the script's inline
// metadata, and from the configuration. It writes them anew as one [Manifest] for
// each installer, so that nothing else in a skill's files, such as the URL of an
// index, reaches the installer. Manifests with one hash can share their packages.
package manifest

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"skilld/internal/regular"
	"skilld/internal/text"
)

// The installers.
const (
	Pip   = "pip"
	NPM   = "npm"
	Conda = "conda"
)

const (
	maxManifest = 1 << 20
	maxLockFile = 16 << 20
)

// Manifest is all the input of one installer.
type Manifest struct {
	Installer string
	// Files are to be put in the installer's working folder.
	Files map[string][]byte
	// From names where the packages are asked for.
	From []string
	// Notes tell of what was left out.
	Notes []string
	// On is the conda manifest of the same script, if it has one. Where that brings
	// the installer's interpreter, the packages are installed for that one.
	On *Manifest
	// Runner is set if the manifest only brings that program, to run TypeScript. It
	// is not needed on an image that has the runner, or one of its StandIns.
	Runner   string
	StandIns []string
}

// Hash is the same for manifests that ask for the same.
func (m *Manifest) Hash() string {
	h := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(m.Files)) {
		fmt.Fprintf(h, "%q %d\n", name, len(m.Files[name]))
		h.Write(m.Files[name])
	}
	return fmt.Sprintf("%x", h.Sum(nil))
}

// operator stands in From for the configuration.
const operator = "the configuration"

// Read returns a manifest for each installer that has work to do for a script,
// which is a path inside the skill's folder. Without a script it is what any in
// the folder scripts would get, and without a skill both are empty.
// Pip and npm are the operator's packages. An error names no host path, and
// comes with the other installer's manifest.
func Read(skillDir, script string, pip, npm []string) (found []*Manifest, err error) {
	var t tree
	if skillDir != "" {
		if t.root, err = os.OpenRoot(skillDir); err != nil {
			return nil, fmt.Errorf("the skill's folder cannot be opened: %w", errors.Unwrap(err))
		}
		defer t.root.Close()
		t.folders = foldersOf(cmp.Or(script, "scripts/"))
	}
	python, pythonErr := t.python(script, pip)
	node, nodeErr := t.node(npm)
	return slices.DeleteFunc([]*Manifest{python, node}, func(m *Manifest) bool { return m == nil }), errors.Join(pythonErr, nodeErr)
}

// tree is a skill's folder.
type tree struct {
	root    *os.Root
	folders []string // those whose manifests count, the nearest to the script last
}

func foldersOf(script string) []string {
	var folders []string
	for dir := path.Dir(script); dir != "."; dir = path.Dir(dir) {
		folders = append(folders, dir)
	}
	folders = append(folders, ".")
	slices.Reverse(folders)
	return folders
}

// head returns the start of a file as text.
func (t tree) head(name string, limit int64) (string, error) {
	file, _, err := regular.Open(t.root.OpenFile, name)
	if err != nil {
		return asText(name, nil, err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit))
	return asText(name, data, regular.Cause(err))
}

func (t tree) read(name string, limit int64) (string, error) {
	data, err := regular.Read(t.root.OpenFile, name, limit)
	return asText(name, data, err)
}

// asText turns the outcome of a read into text with LF line ends.
func asText(name string, data []byte, err error) (string, error) {
	if err != nil {
		return "", fmt.Errorf("%s: %w", text.Printable(name, ""), err)
	}
	return text.DecodeLines(data), nil
}

// each calls use for every file of this name that counts.
func (t tree) each(base string, use func(name, content string) error) error {
	for _, dir := range t.folders {
		name := path.Join(dir, base)
		content, err := t.read(name, maxManifest)
		if err == nil {
			err = use(name, content)
		} else if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Manifest) from(name string) {
	if !slices.Contains(m.From, name) {
		m.From = append(m.From, name)
	}
}
