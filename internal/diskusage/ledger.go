package diskusage

import (
	"hash/maphash"
	"maps"
	"math"
	"sync/atomic"
)

// leastSize is what the smallest entry counts for. It bounds their number.
const leastSize = 4096

// Names and identities are kept as hashes, which makes an index small and
// leaves the garbage collector little to scan. A script cannot know the seed.
var seed = maphash.MakeSeed()

// fileID identifies a file. Zero is no file.
type fileID uint64

// newFileID takes the birth time too, because inode numbers are reused.
func newFileID(device, inode uint64, born int64) fileID {
	return fileID(maphash.Comparable(seed, [3]uint64{device, inode, uint64(born)}) | 1)
}

// fileInfo is what stat says of an entry.
type fileInfo struct {
	id      fileID
	size    int64 // as it is counted
	changed int64 // ctime, in nanoseconds
	device  uint64
	owner   uint32
	isDir   bool
}

// Counted returns what an entry counts for, given the size and blocks from stat.
func Counted(size, blocks int64) int64 { return max(size, blocks*512, leastSize) }

// ledger holds the size of each file once, however many names it has.
type ledger struct {
	files     map[fileID]record
	names     int
	deletions int // from files
	// outdated holds the files that were written, until stat has seen them again.
	outdated map[fileID]bool
	total    sum
	sizes    map[int64]int32 // how many files have each; most are whole blocks, so they are few
	tallies  []*tally
}

type record struct {
	size  int64
	names int32
}

// replace notes that a name which led to old now leads to a file of this size.
// Either may be zero.
func (l *ledger) replace(old, id fileID, size int64) {
	if id != 0 {
		r := l.files[id]
		l.resize(id, r.size, size, false)
		l.files[id] = record{size, r.names + 1}
		l.names++
		delete(l.outdated, id)
	}
	if old != 0 {
		l.names--
		if r := l.files[old]; r.names > 1 {
			l.files[old] = record{r.size, r.names - 1}
		} else {
			l.resize(old, r.size, 0, false)
			l.files = deleteKey(l.files, old, &l.deletions)
			delete(l.outdated, old)
		}
	}
}

// correct notes a size that no event told of. The change may be of any age.
func (l *ledger) correct(id fileID, size int64) {
	if r := l.files[id]; r.size != size {
		l.resize(id, r.size, size, true)
		l.files[id] = record{size, r.names}
	}
}

func (l *ledger) resize(id fileID, from, to int64, undated bool) {
	if from == to {
		return
	}
	l.total.replace(from, to)
	if to != 0 {
		l.sizes[to]++
	}
	if l.sizes[from] > 1 {
		l.sizes[from]--
	} else {
		delete(l.sizes, from)
	}
	for _, t := range l.tallies {
		t.resize(id, from, to, t.paused.Load() && !undated)
	}
}

func (l *ledger) largest() (largest int64) {
	for size := range l.sizes {
		largest = max(largest, size)
	}
	return largest
}

// deleteKey also rebuilds the map once it has lost more keys than it has. A map
// keeps the memory of those, which the cache's budget would not see.
func deleteKey[K comparable, V any](m map[K]V, key K, deletions *int) map[K]V {
	delete(m, key)
	if *deletions++; *deletions <= len(m) {
		return m
	}
	*deletions = 0
	return maps.Collect(maps.All(m))
}

// tally adds up the growth of files since it began. A file that shrinks or goes
// makes no room for others.
type tally struct {
	before        map[fileID]int64 // of the files whose size differs now
	added         sum
	paused, ended atomic.Bool
}

// resize leaves out growth that is known to be another's.
func (t *tally) resize(id fileID, from, to int64, others bool) {
	before, changed := t.before[id]
	if !changed {
		before = from
	}
	own := max(from-before, 0)
	if others {
		before = max(before, to-own)
	}
	t.added.replace(own, max(to-before, 0))
	if to == before {
		delete(t.before, id)
	} else {
		t.before[id] = before
	}
}

// exempt takes a new file as one that had this size when the tally began.
func (t *tally) exempt(id fileID, counted, size int64) {
	if before, changed := t.before[id]; changed || counted == 0 {
		t.added.replace(max(counted-before, 0), max(counted-size, 0))
		t.before[id] = size
	}
}

// sum adds sizes in two halves, since sparse files can claim more than an int64
// holds between them.
type sum struct{ high, low int64 }

func (s *sum) replace(from, to int64) {
	s.high += to>>32 - from>>32
	s.low += to&math.MaxUint32 - from&math.MaxUint32
}

func (s sum) value() int64 {
	if s.high > math.MaxInt32 {
		return math.MaxInt64
	}
	return add(s.high<<32, s.low)
}

// add adds two sizes, and stops at the largest int64.
func add(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }
