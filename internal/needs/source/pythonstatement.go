package source

// statement is a Python statement, whose own tokens are those from start to end.
type statement struct {
	start, end int
	body       []*statement
}

// last returns the index after the statement and its body.
func (s *statement) last() int {
	for len(s.body) > 0 {
		s = s.body[len(s.body)-1]
	}
	return s.end
}

// maxIndents is Python's own limit.
const maxIndents = 100

// statements nests the statements by their indentation.
func statements(ts tokens) []*statement {
	type level struct {
		indent int32
		*statement
	}
	stack := []level{{-1, &statement{}}}
	for i := 0; i < len(ts); {
		indent := max(ts[i].indent, 0)
		for stack[len(stack)-1].indent >= indent {
			stack = stack[:len(stack)-1]
		}
		// One line can hold a header, and statements between semicolons.
		for first := true; i < len(ts) && (first || ts[i].indent < 0); first = false {
			s := &statement{start: i}
			header := first && ts.isAny(i, "if", "elif", "else", "try", "except", "finally", "for", "while", "with", "def", "async", "class", "match", "case")
			for i = ts.next(i); i < len(ts) && ts[i].indent < 0 && !ts.is(i, ";") && (!header || !ts.is(i, ":")); {
				i = ts.next(i)
			}
			s.end = i
			parent := stack[len(stack)-1]
			parent.body = append(parent.body, s)
			if ts.is(i, ":") && header && len(stack) < maxIndents {
				stack = append(stack, level{indent, s})
			}
			if ts.isAny(i, ";", ":") && ts[i].indent < 0 {
				i++
			}
		}
	}
	return stack[0].body
}
