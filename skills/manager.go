package skills

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"skilld/internal/refusal"
	"skilld/internal/regular"
	"skilld/skills/internal/store"
)

// Manager changes the skills of some sources. Any number of them, in any
// processes, can work at once.
type Manager struct {
	catalog *Catalog
	// Approve, if set, is asked before a skill in a host folder comes into force.
	Approve func(name, dir string) error
}

// NewManager checks the options.
func NewManager(options Options) (*Manager, error) {
	options.Watch = false
	catalog, err := NewCatalog(options)
	if err != nil {
		return nil, err
	}
	catalog.noPins = true // or it could never delete what it has seen
	return &Manager{catalog: catalog}, nil
}

// snapshot releases at once, since a manager's catalog pins nothing.
func (m *Manager) snapshot() *Snapshot {
	snapshot, release := m.catalog.Acquire()
	release()
	return snapshot
}

// Installed is a skill with what was recorded of it. Only Name and ID are set
// for one that was put in its source by hand.
type Installed struct {
	Name, ID    string
	Enabled     bool
	Origin      string
	SHA256      string
	Time        time.Time
	CanRollBack bool
}

func (m *Manager) approve(name, dir string) error {
	if m.Approve == nil {
		return nil
	}
	return m.Approve(name, dir)
}

// lock opens the custom source for a change. The error of its Close may be
// ignored: what cannot be deleted then is tried again, and Sweep reports it.
func (m *Manager) lock(ctx context.Context) (*store.Store, error) {
	source, ok := m.catalog.custom()
	if !ok {
		return nil, refusal.Conflict.Errorf("no_custom_source",
			"skills are installed in the source %q, and there is none; add it to `sources`, or give --skills custom=DIR", CustomSource)
	}
	if isSkill(source.Path) {
		return nil, refusal.Conflict.Errorf("no_custom_source", "the source %q is itself a skill; make it a folder of skills", CustomSource)
	}
	if err := os.MkdirAll(source.Path, 0o755); err != nil {
		return nil, err
	}
	return store.Open(ctx, source.Path)
}

// Install puts a skill in the custom source. Only with force does it replace one.
func (m *Manager) Install(ctx context.Context, b *Bundle, force bool) (Installed, error) {
	s, err := m.lock(ctx)
	if err != nil {
		return Installed{}, err
	}
	defer s.Close()
	source, _ := m.catalog.custom()
	all := m.snapshot()
	if err := all.gap.check(rankOf(m.catalog.sources, CustomSource)); err != nil {
		return Installed{}, err
	}
	folder := folderFor(all, b)
	at := filepath.Join(source.Path, folder)
	same := false
	if info, err := os.Lstat(at); err == nil {
		if info.Mode()&fs.ModeSymlink == 0 && !isSkill(at) && !isEmpty(at) {
			return Installed{}, refusal.Conflict.Errorf("skill_exists", "%s/%s is in the way, and is not a skill; move it", CustomSource, folder)
		}
		if !force {
			return Installed{}, refusal.Conflict.Errorf("skill_exists", "%s/%s exists already; replace it with --force", CustomSource, folder)
		}
		present, err := Hash(at)
		if regular.HostFault(err) {
			return Installed{}, err
		}
		same = present == b.SHA256
	}
	dir, err := s.Stage(folder)
	if err != nil {
		return Installed{}, err
	}
	if err := b.files.Write(dir); err != nil {
		return Installed{}, err
	}
	if err := m.approve(b.Name, dir); err != nil {
		return Installed{}, err
	}
	if err := ctx.Err(); err != nil {
		return Installed{}, err
	}
	record := store.Record{Origin: b.Origin, SHA256: b.SHA256, Time: time.Now().UTC().Truncate(time.Second)}
	if err := s.Commit(folder, record, same); err != nil {
		return Installed{}, err
	}
	return m.inFolder(folder), nil
}

func isEmpty(dir string) bool {
	entries, _, err := readDir(os.OpenFile, dir)
	return err == nil && len(entries) == 0
}

// folderFor prefers the folder that has a skill of this name already, which would
// otherwise stay beside the new one. Translations do stay beside each other.
func folderFor(all *Snapshot, b *Bundle) string {
	for _, e := range all.entries {
		s := &e.skill
		if managed(s) && foldName(s.Name) == foldName(b.Name) && variantOf(s.Name, s.Folder) == variantOf(b.Name, b.folder) {
			return s.Folder
		}
	}
	return b.folder
}

func managed(s *Skill) bool { return s.Source == CustomSource && !strings.Contains(s.Folder, "/") }

// Rollback returns to the version that the last install replaced.
func (m *Manager) Rollback(ctx context.Context, ref string) (Installed, error) {
	return m.changeSkill(ctx, ref, func(s *store.Store, skill *Skill) (Installed, error) {
		if err := s.Rollback(skill.Folder); err != nil {
			return Installed{}, err
		}
		return m.inFolder(skill.Folder), nil
	})
}

// Remove deletes a skill of the custom source with its earlier version, and
// returns what it was.
func (m *Manager) Remove(ctx context.Context, ref string) (Installed, error) {
	return m.changeSkill(ctx, ref, func(s *store.Store, skill *Skill) (Installed, error) {
		was := describe(skill)
		return was, s.Remove(skill.Folder)
	})
}

func (m *Manager) changeSkill(ctx context.Context, ref string, do func(*store.Store, *Skill) (Installed, error)) (Installed, error) {
	if _, err := m.findManaged(ref); err != nil {
		return Installed{}, err // before the source's folder is made
	}
	s, err := m.lock(ctx)
	if err != nil {
		return Installed{}, err
	}
	defer s.Close()
	skill, err := m.findManaged(ref)
	if err != nil {
		return Installed{}, err
	}
	return do(s, skill)
}

// findManaged also finds a skill that failed to load, or that another shadows.
func (m *Manager) findManaged(ref string) (*Skill, error) {
	all := m.snapshot()
	if skill, err := all.Filter(managed).findAny(ref); err == nil {
		return skill, nil
	}
	other, err := all.findAny(ref)
	if err != nil {
		return nil, err
	}
	return nil, refusal.Conflict.Errorf("skill_not_managed",
		"%s does not lie directly in the source %q, so skilld leaves its files alone; disable it instead", other.ID(), CustomSource)
}

func (m *Manager) inFolder(folder string) Installed {
	id := CustomSource + "/" + folder
	if found, ok := m.snapshot().byID[id]; ok {
		return describe(found.exposed)
	}
	return Installed{Name: folder, ID: id}
}

func describe(s *Skill) Installed {
	installed := Installed{Name: s.Name, ID: s.ID(), Enabled: s.Enabled}
	if record, err := store.Read(filepath.Dir(s.at), filepath.Base(s.at)); err == nil {
		installed.Origin, installed.SHA256, installed.Time = record.Origin, record.SHA256, record.Time
		installed.CanRollBack = record.Previous != ""
	}
	return installed
}

// List returns the skills that were installed, by name.
func (m *Manager) List() []Installed {
	var list []Installed
	for _, e := range m.snapshot().entries {
		list = append(list, describe(&e.skill))
	}
	return slices.DeleteFunc(list, func(i Installed) bool { return i.SHA256 == "" })
}

// Sweep deletes the versions that were still in use when they were replaced. It
// leaves that to a change that is under way.
func (m *Manager) Sweep() error {
	source, ok := m.catalog.custom()
	if !ok || !store.Exists(source.Path) {
		return nil
	}
	now, cancel := context.WithCancel(context.Background())
	cancel()
	s, err := store.Open(now, source.Path)
	if errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return err
	}
	return s.Close()
}
