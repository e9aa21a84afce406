package native

import (
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"

	"skilld/sandbox"
)

// step is one item of an image, or one mount.
type step struct {
	sandbox.Mount
	madeUp  *sandbox.Entry // a folder, link or file that has no source
	asOwner bool
	source  identity
}

// identity tells whether a path still leads to what was mounted. A mount keeps
// its inode, so the number cannot have been reused; and it is mapped to its owner.
type identity struct {
	device, inode uint64
	uid, gid      uint32
	isFile        bool
}

func identityOf(st *unix.Stat_t) identity {
	return identity{st.Dev, st.Ino, st.Uid, st.Gid, st.Mode&unix.S_IFMT != unix.S_IFDIR}
}

func entrySteps(entries []sandbox.Entry) []step {
	steps := make([]step, len(entries))
	for i, e := range entries {
		if e.Source != "" {
			steps[i] = newStep(sandbox.Mount{Source: e.Source, Target: e.Path})
		} else {
			// Beneath a source, a folder is a cover.
			steps[i] = step{Mount: sandbox.Mount{Kind: sandbox.Hide, Target: e.Path}, madeUp: &entries[i]}
		}
	}
	return steps
}

func mountSteps(mounts []sandbox.Mount) []step {
	steps := make([]step, len(mounts))
	for i, m := range mounts {
		steps[i] = newStep(m)
		steps[i].asOwner = true
	}
	return steps
}

func newStep(m sandbox.Mount) step {
	s := step{Mount: m}
	// A source that is missing is reported when it is opened.
	if st := new(unix.Stat_t); m.Kind == sandbox.Bind && unix.Lstat(m.Source, st) == nil {
		s.source = identityOf(st)
	}
	return s
}

// plain reports whether the step is a bind of its source.
func (s *step) plain() bool { return s.Kind == sandbox.Bind && s.View == nil }

// shareable reports whether one mount can serve many sandboxes.
func (s *step) shareable() bool { return s.plain() && !s.Writable }

// shapeOf is equal for two specs that can use one template.
func shapeOf(steps []step, later []string) string {
	var b []byte
	numbers := func(values ...uint64) {
		for _, v := range values {
			b = binary.AppendUvarint(b, v)
		}
	}
	text := func(s string) { numbers(uint64(len(s))); b = append(b, s...) }
	flags := func(values ...bool) { b, _ = binary.Append(b, binary.NativeEndian, values) }
	for _, s := range steps {
		text(s.Target)
		numbers(uint64(s.Kind))
		flags(s.source.isFile, s.asOwner, s.Fallback != nil, s.shareable(), s.madeUp != nil, s.madeUp != nil && s.madeUp.Data != nil)
		switch {
		case s.madeUp != nil:
			text(s.madeUp.Link)
			text(string(s.madeUp.Data))
			numbers(uint64(s.madeUp.Mode))
		case s.shareable():
			text(s.Source)
			numbers(s.source.device, s.source.inode, uint64(s.source.uid), uint64(s.source.gid))
		}
	}
	text(strings.Join(later, "\x00"))
	return string(b)
}

func within(name, dir string) bool {
	rest, found := strings.CutPrefix(name, dir)
	return found && (rest == "" || rest[0] == '/')
}
