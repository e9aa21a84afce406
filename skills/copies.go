package skills

import "skilld/skills/internal/normalize"

// Copy is a file that a sandbox must show for a skill's scripts to run as they would
// if they had been saved on Linux.
type Copy struct {
	// Host is the file that it stands for. It is empty for a file of skilld's own,
	// which the other copies need.
	Host      string
	Container string
	Source    string // the copy
}

type copiesKey struct {
	id      string
	command bool
}

type knownCopies struct {
	edits uint64
	set   *normalize.Set
}

// Copies returns the copies that a run of one of the skill's scripts needs, or a
// command in its context. It keeps them in the folder store. Most skills need none,
// and while a watched catalog sees no change, that answer takes no system call.
func (s *Skill) Copies(store string, command bool) (list []Copy, err error) {
	key, edits := copiesKey{id: s.ID(), command: command}, s.tracker.edits.Load()
	cached, _ := s.tracker.copies.Load(key)
	known, _ := cached.(knownCopies)
	if known.set == nil || known.edits != edits || !known.set.Renew() {
		trees := []normalize.Tree{{Host: s.Dir, Container: s.ContainerDir, Dir: true, Skip: s.nested}}
		for _, item := range s.PluginFiles {
			trees = append(trees, normalize.Tree{Host: item.Host, Container: item.Container, Dir: item.Dir})
		}
		known.edits = edits
		if known.set, err = normalize.Make(store, trees, command); err != nil {
			return nil, err
		}
		s.tracker.copies.Store(key, known)
	}
	for _, file := range known.set.Files {
		list = append(list, Copy{Host: file.Host, Container: file.Container, Source: file.Copy})
	}
	return list, nil
}
