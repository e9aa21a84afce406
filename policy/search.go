package policy

import "slices"

// searchBudget bounds the work of one question, in machine words compared.
// Comparing globs takes exponential time at worst, though not for likely ones.
const searchBudget = 4 << 20

// search answers questions about all the paths beneath one folder.
type search struct {
	automaton
	at       states // where the folder's path leads
	alphabet []rune
	budget   int
}

func (a automaton) beneath(dir string) *search {
	// One character from each stretch that no token tells apart.
	alphabet := []rune{1, '/', '/' + 1, rawByte}
	for _, t := range a.tokens {
		if t.kind == char {
			alphabet = append(alphabet, t.char, t.char+1)
		}
		for _, r := range t.ranges {
			alphabet = append(alphabet, r[0], r[1]+1)
		}
	}
	slices.Sort(alphabet)
	return &search{automaton: a, at: a.run(dir), alphabet: slices.Compact(alphabet), budget: searchBudget}
}

// position is how far one path has come in the wanted glob and in its rivals.
type position struct {
	globPosition
	rivals states
}

type globPosition struct {
	state int
	last  lastRead
}

type lastRead uint8

const (
	theFolder lastRead = iota // a slash must follow
	aSlash                    // a name must follow
	aName                     // the path may end here
)

// finds reports whether glob number want may match a path beneath the folder
// that no rival matches. False is certain; true is also the answer once the
// budget is spent.
func (s *search) finds(want int, isRival func(glob int) bool) bool {
	queue := s.starts(want, isRival)
	seen := map[globPosition][]states{}
	own := s.noStates()
	for ; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		for _, c := range s.alphabet {
			if (c == '/' && from.last == aSlash) || (c != '/' && from.last == theFolder) {
				continue
			}
			last := aName
			if c == '/' {
				last = aSlash
			}
			clear(own)
			s.advance(own, from.state, c)
			var rivals states
			for state := range own.all() {
				if rivals == nil {
					rivals = s.noStates()
					s.step(rivals, from.rivals, c)
				}
				to := globPosition{state, last}
				if s.budget -= (len(seen[to]) + 16) * len(own); s.budget < 0 {
					return true
				}
				// With more rivals alive than at an earlier visit, nothing new can be found.
				if slices.ContainsFunc(seen[to], func(old states) bool { return old.within(rivals) }) {
					continue
				}
				if last == aName && s.tokens[state].kind == end && !s.matched(rivals) {
					return true
				}
				seen[to] = append(seen[to], rivals)
				queue = append(queue, position{to, rivals})
			}
		}
	}
	return false
}

func (s *search) starts(want int, isRival func(glob int) bool) []position {
	rivals := s.noStates()
	var starts []position
	for g, span := range s.spans {
		if g != want && !isRival(g) {
			continue
		}
		for i := span.first; i < span.last; i++ {
			switch {
			case !s.at.has(i):
			case g == want:
				starts = append(starts, position{globPosition{i, theFolder}, rivals})
			default:
				s.enter(rivals, i)
			}
		}
	}
	return starts
}

func (a automaton) matched(s states) bool {
	for i := range s.all() {
		if a.tokens[i].kind == end {
			return true
		}
	}
	return false
}
