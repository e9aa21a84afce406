package deps

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/resolve"
	"skilld/internal/disk"
	"skilld/internal/refusal"
	"skilld/internal/regular"
)

// Two things outlast a set that is pruned, in the state folder's packages/v1:
//
//	versions/ID.json  what the set got, and gets again when it is rebuilt
//	current/KEY       a symlink whose text is the ID of the set that runs get
//
// The key stands for the manifest and its interpreter. It is also the ID of their
// first set, which needs no link. An upgrade builds a set with another ID and
// then moves the link, so no set ever changes beneath a run.

// versions are exactly what a set got.
type versions struct {
	Installer string    `json:"installer"`
	Packages  []version `json:"packages"`
	// Lock is npm's own lock file.
	Lock json.RawMessage `json:"package_lock,omitempty"`
}

type version struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// File is a conda package's path in its channel, and Hash its SHA-256, or else its MD5.
	File string `json:"file,omitempty"`
	Hash string `json:"hash,omitempty"`
}

var (
	plainVersion = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w.+-]* \w[\w.+!-]*$`) })
	condaArchive = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[\w-]+/\w[\w.+!-]*\.(conda|tar\.bz2) ([0-9a-f]{32}){1,2}$`)
	})
)

func (p version) String() string { return p.Name + " " + p.Version }

func (p version) plain() bool { return plainVersion().MatchString(p.String()) }

// check refuses what would be more than a package in an installer's input.
func (v *versions) check() error {
	if v.Installer == manifest.NPM {
		if !bytes.HasPrefix(v.Lock, []byte("{")) {
			return errors.New("an npm set has no package_lock")
		}
		return nil
	}
	for _, p := range v.Packages {
		if !p.plain() {
			return fmt.Errorf("%.80q is not a package's name and version", p)
		}
		if v.Installer == manifest.Conda && !condaArchive().MatchString(p.File+" "+p.Hash) {
			return fmt.Errorf("%s has no file such as noarch/x-1-0.conda with its hash", p)
		}
	}
	return nil
}

// digest ignores the order of the packages, which for conda is that of installation.
func (v *versions) digest() string {
	sorted := *v
	sorted.Packages = slices.SortedFunc(slices.Values(v.Packages), func(a, b version) int { return cmp.Compare(a.Name, b.Name) })
	data, _ := json.Marshal(sorted) // the lock was read as JSON
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

func (v *versions) same(other *versions) bool {
	return v != nil && other != nil && v.digest() == other.digest()
}

// changes lists how v differs from earlier versions.
func (v *versions) changes(from *versions) (changes []string) {
	old := map[string]string{}
	for _, p := range from.Packages {
		old[p.Name] = p.Version
	}
	for _, p := range v.Packages {
		if old[p.Name] != p.Version {
			changes = append(changes, fmt.Sprintf("%s %s -> %s", p.Name, cmp.Or(old[p.Name], "none"), p.Version))
		}
		delete(old, p.Name)
	}
	for name, was := range old {
		changes = append(changes, fmt.Sprintf("%s %s -> none", name, was))
	}
	slices.Sort(changes)
	return changes
}

var errLaterFormat = errors.New("it has a format that this skilld does not know")

type versionsFile struct {
	Version int `json:"version"`
	versions
}

// recorded returns what a set got, or nil if that is not known.
func recorded(c *resolve.Caller, id string) (*versions, error) {
	data, err := regular.Read(os.OpenFile, filepath.Join(folder(c, "versions"), id+".json"), 2*maxRecord)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var file versionsFile
	if err = cmp.Or(err, json.Unmarshal(data, &file)); err == nil && file.Version != 1 {
		err = errLaterFormat
	}
	if err = cmp.Or(err, file.check()); err != nil {
		return nil, refusal.Unavailable.Errorf("prepare_failed",
			"the record of the packages %s cannot be read (%w); `skilld images prepare --upgrade` replaces it", id, regular.Cause(err))
	}
	return &file.versions, nil
}

func record(c *resolve.Caller, id string, v *versions) error {
	data, err := json.Marshal(versionsFile{Version: 1, versions: *v})
	if err = cmp.Or(err, os.MkdirAll(folder(c, "versions"), 0o700)); err != nil {
		return err
	}
	return disk.Replace(filepath.Join(folder(c, "versions"), id+".json"), data)
}

// currentID returns the ID of the set that runs get for a key.
func currentID(c *resolve.Caller, key string) (string, error) {
	id, err := os.Readlink(filepath.Join(folder(c, "current"), key))
	if errors.Is(err, fs.ErrNotExist) {
		return key, nil
	}
	return id, err
}

func makeCurrent(c *resolve.Caller, key, id string) error {
	dir := folder(c, "current")
	draft := filepath.Join(dir, "draft-"+rand.Text())
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Symlink(id, draft)); err != nil {
		return err
	}
	return errors.Join(os.Rename(draft, filepath.Join(dir, key)), disk.Sync(dir))
}
