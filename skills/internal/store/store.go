// Package store owns the installed skills of a source folder.
//
//	NAME -> .skilld/versions/ID/NAME
//	.skilld/versions/ID/NAME/   a version, whose path never changes
//	.skilld/private/ID.json     its record
//	.skilld/private/stage/      what is being written or deleted
//
// One rename of the link commits a change, records included. Sandboxes and the
// gate reach a skill by its real path, so a run keeps its version. A version is
// deleted when no link leads to it, it is not the one to roll back to, and no
// process has it among its [Pins]. Writers take a lease on the source folder.
package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"skilld/internal/disk"
	"skilld/internal/lease"
	"skilld/internal/refusal"
)

const (
	format   = 1
	top      = ".skilld"
	versions = top + "/versions"
	private  = top + "/private"
	stage    = private + "/stage"
)

// Record is what is known of a version.
type Record struct {
	Format   int       `json:"format"`
	Origin   string    `json:"origin,omitempty"`
	SHA256   string    `json:"sha256,omitempty"`
	Time     time.Time `json:"time"`
	Previous string    `json:"previous,omitempty"`
	// Adopted marks what was put in the source by hand, and then replaced.
	Adopted bool `json:"adopted,omitempty"`
}

// Store is a source folder, locked for changes.
type Store struct {
	dir   string
	lease *lease.Lease
}

// Open waits for other writers.
func Open(ctx context.Context, dir string) (*Store, error) {
	held, err := lease.Wait(ctx, dir, lease.Exclusive)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, lease: held}
	if err := disk.RemoveAll(s.path(stage)); err != nil { // of a writer that was killed
		held.Release()
		return nil, err
	}
	return s, nil
}

// Close deletes what is no longer needed, and unlocks.
func (s *Store) Close() error {
	defer s.lease.Release()
	return s.sweep()
}

func (s *Store) path(parts ...string) string {
	return filepath.Join(s.dir, filepath.Join(parts...))
}

func (s *Store) prepare() error {
	for _, name := range []string{top, versions, private, stage} {
		if err := mkdir(s.path(name)); err != nil {
			return err
		}
	}
	return nil
}

// mkdir ignores the umask: a daemon may run as another user.
func mkdir(dir string) error {
	err := os.Mkdir(dir, 0o755)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// Stage returns the path at which to make the next version of a folder.
func (s *Store) Stage(folder string) (string, error) {
	if err := s.prepare(); err != nil {
		return "", err
	}
	return s.path(stage, "new", folder), mkdir(s.path(stage, "new"))
}

// Commit puts the staged version in force. With same set, it has the content of
// the one that it replaces, which is then not worth rolling back to.
func (s *Store) Commit(folder string, record Record, same bool) (err error) {
	id := rand.Text()
	current, old, err := inForce(s.dir, folder)
	if err != nil {
		return err
	}
	_, missing := os.Lstat(s.path(folder))
	byHand := missing == nil && current == ""
	record.Previous = current
	if byHand {
		if record.Previous, err = s.adopt(); err != nil {
			return err
		}
	} else if same && old != nil {
		record.Previous = old.Previous
	}
	if err := s.write(id, record); err != nil {
		return err
	}
	if err := os.Rename(s.path(stage, "new"), s.path(versions, id)); err != nil {
		return err
	}
	if !byHand {
		return s.link(id, folder)
	}
	// Only an exchange can put a link in the place of a folder.
	slot := s.path(versions, record.Previous, folder)
	if err := s.draftLink(id, folder, slot); err != nil {
		return err
	}
	return s.exchange(slot, folder)
}

// adopt makes an empty version, for a folder that was put in the source by hand.
func (s *Store) adopt() (string, error) {
	id := rand.Text()
	if err := s.write(id, Record{Time: time.Now().UTC(), Adopted: true}); err != nil {
		return "", err
	}
	return id, mkdir(s.path(versions, id))
}

func (s *Store) link(id, folder string) error {
	next := s.path(stage, "link")
	if err := s.draftLink(id, folder, next); err != nil {
		return err
	}
	if err := os.Rename(next, s.path(folder)); err != nil {
		return err
	}
	return disk.Sync(s.dir)
}

func (s *Store) exchange(slot, folder string) error {
	if err := exchange(slot, s.path(folder)); err != nil {
		return &os.LinkError{Op: "exchange", Old: slot, New: s.path(folder), Err: err}
	}
	return disk.Sync(filepath.Dir(slot), s.dir)
}

// draftLink makes a link to a version at name, and makes the way to the version
// durable before the link is put in force.
func (s *Store) draftLink(id, folder, name string) error {
	if err := os.Symlink(filepath.Join(versions, id, folder), name); err != nil {
		return err
	}
	return disk.Sync(s.path(versions, id), s.path(versions), s.path(top), s.dir)
}

// Rollback puts the version before in force. The two trade places, but a folder
// that was put there by hand returns as it was, with no history.
func (s *Store) Rollback(folder string) error {
	current, record, err := inForce(s.dir, folder)
	if err != nil {
		return err
	}
	none := refusal.Conflict.Errorf("no_earlier_version", "%q has no earlier version to roll back to", folder)
	if record == nil {
		return none
	}
	old, err := read(s.dir, record.Previous)
	slot := s.path(versions, record.Previous, folder)
	if _, missing := os.Lstat(slot); err != nil || missing != nil {
		return faultOr(errors.Join(err, missing), none)
	}
	if old.Adopted {
		return s.exchange(slot, folder)
	}
	if err := s.prepare(); err != nil {
		return err
	}
	// Only the record of the linked version counts, so this changes nothing yet.
	old.Previous = current
	if err := s.write(record.Previous, old); err != nil {
		return err
	}
	return s.link(record.Previous, folder)
}

// Remove takes a folder out of the source at once.
func (s *Store) Remove(folder string) error {
	if current, _, err := inForce(s.dir, folder); err != nil {
		return err
	} else if current != "" {
		return errors.Join(os.Remove(s.path(folder)), disk.Sync(s.dir))
	}
	if err := s.prepare(); err != nil {
		return err
	}
	id, err := s.adopt()
	if err != nil {
		return err
	}
	return errors.Join(os.Rename(s.path(folder), s.path(versions, id, folder)), disk.Sync(s.dir))
}

// Read returns the record of a folder of a source. It is [fs.ErrNotExist] for
// one that was not installed.
func Read(dir, folder string) (Record, error) {
	id, err := linked(dir, folder)
	if err != nil {
		return Record{}, err
	}
	return read(dir, id)
}

// inForce returns the version that a folder is a link to, if any, for a writer
// to replace. Its record is nil if it is missing or damaged.
func inForce(dir, folder string) (id string, _ *Record, err error) {
	if id, err = linked(dir, folder); err != nil {
		return "", nil, err
	}
	record, err := read(dir, id)
	if errors.Is(err, errNewer) {
		return "", nil, err
	} else if err != nil {
		return id, nil, faultOr(err, nil)
	}
	return id, &record, nil
}

// linked returns the version that a folder is a link to, or "".
func linked(dir, folder string) (string, error) {
	target, err := os.Readlink(filepath.Join(dir, folder))
	// A copying tool may have made the link absolute.
	_, rest, ours := strings.Cut(target, versions+"/")
	if id, _, _ := strings.Cut(rest, "/"); ours && validID(id) {
		return id, nil
	}
	return "", faultOr(err, nil)
}

func validID(id string) bool {
	return id != "" && strings.Trim(id, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

var errNewer = refusal.Conflict.Errorf("store_too_new", "the skill was installed by a newer skilld; upgrade this one")

func read(dir, id string) (record Record, err error) {
	if !validID(id) {
		return record, fs.ErrNotExist
	}
	data, err := os.ReadFile(filepath.Join(dir, private, id+".json"))
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	if record.Format > format {
		return Record{}, errNewer
	}
	return record, err
}

func (s *Store) write(id string, record Record) error {
	record.Format = format
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return disk.Replace(s.path(private, id+".json"), append(data, '\n'))
}
