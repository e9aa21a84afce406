package deps

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"

	"skilld/internal/disk"
	"skilld/internal/refusal"
	"skilld/internal/regular"
	"skilld/internal/text"
)

// lockFile carries the versions of sets to other machines.
type lockFile struct {
	Version int `json:"version"`
	// Sets are keyed by [installation.portableKey].
	Sets map[string]*lockedSet `json:"sets"`

	name    string
	changed bool
}

type lockedSet struct {
	// Skills tell a reader whose set it is.
	Skills []string `json:"skills"`
	versions
}

// portableKey names a manifest on any machine of this architecture, whatever its image.
func (in installation) portableKey() string {
	hash := in.manifest.Hash()
	if in.on != nil {
		hash += in.manifest.On.Hash()
	}
	return fmt.Sprintf("%s-%s-%.12x", in.manifest.Installer, runtime.GOARCH, sha256.Sum256([]byte(hash)))
}

// readLockFile takes a file that is not there for an empty one.
func readLockFile(name string) (*lockFile, error) {
	lock := &lockFile{name: name}
	data, err := regular.Read(os.OpenFile, name, 8*maxRecord)
	if data = bytes.TrimSpace(text.Decode(data)); errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		lock.Version, lock.changed, err = 1, true, nil
	} else if err = cmp.Or(err, json.Unmarshal(data, lock)); err == nil && lock.Version != 1 {
		err = errLaterFormat
	}
	for key, set := range lock.Sets {
		if set == nil || installers[set.Installer].install == nil || !strings.HasPrefix(key, set.Installer+"-") {
			err = cmp.Or(err, fmt.Errorf("the set %.80q does not name its installer", key))
		} else {
			err = cmp.Or(err, set.check())
		}
	}
	if err != nil {
		return nil, refusal.Invalid.Errorf("invalid_lock_file", "the lock file %s cannot be read: %w", name, regular.Cause(err))
	}
	if lock.Sets == nil {
		lock.Sets = map[string]*lockedSet{}
	}
	return lock, nil
}

// versionsOf returns nil if the file, which may be nil, lacks the set.
func (l *lockFile) versionsOf(key string) *versions {
	if l == nil || l.Sets[key] == nil {
		return nil
	}
	return &l.Sets[key].versions
}

func (l *lockFile) add(key, skill string, v *versions) {
	set := cmp.Or(l.Sets[key], &lockedSet{})
	if l.Sets[key] = set; !v.same(&set.versions) {
		set.versions, l.changed = *v, true
	}
	if !slices.Contains(set.Skills, skill) {
		set.Skills, l.changed = slices.Sorted(slices.Values(append(set.Skills, skill))), true
	}
}

// save leaves a file alone that has it all, since it may be read-only.
func (l *lockFile) save() error {
	if l == nil || !l.changed {
		return nil
	}
	data, err := json.MarshalIndent(l, "", "  ")
	if err == nil {
		err = disk.Replace(l.name, append(data, '\n'))
	}
	if err != nil {
		return refusal.Invalid.Errorf("invalid_lock_file", "the packages are prepared, but the lock file %s cannot be written: %w", l.name, regular.Cause(err))
	}
	return nil
}
