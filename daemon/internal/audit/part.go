package audit

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
)

const (
	chunk = 64 << 10
	// maxLine leaves room for later versions' records. A longer line is corrupt,
	// and is yielded cut to a little more than this.
	maxLine = 4 * maxRecord
)

// part is a stretch of one open file of the log.
type part struct {
	file     *os.File
	info     fs.FileInfo
	number   uint64 // for the current file, the one that rotation will give it
	from, to int64
}

// openParts opens the files numbered first and up, then the current one. The
// caller holds the lock, so each ends where a writer finished or died.
func (f folder) openParts(first uint64) ([]*part, error) {
	numbers, next, err := f.numbers()
	if err != nil {
		return nil, err
	}
	numbers = slices.DeleteFunc(numbers, func(n uint64) bool { return n < first })
	var parts []*part
	for _, n := range append(numbers, next) {
		path := f.rotated(n)
		if n == next {
			path = f.path(currentFile)
		}
		file, info, err := openRegular(path, os.O_RDONLY)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			closeParts(parts)
			return nil, err
		}
		parts = append(parts, &part{file: file, info: info, number: n, to: info.Size()})
	}
	return parts, nil
}

func closeParts(parts []*part) {
	for _, p := range parts {
		_ = p.file.Close()
	}
}

// forward yields each line with its offset. A failure to read goes to *failed.
func (p *part) forward(failed *error) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		reader := bufio.NewReaderSize(io.NewSectionReader(p.file, p.from, p.to-p.from), chunk)
		var line []byte
		start, next := p.from, p.from
		for {
			piece, err := reader.ReadSlice('\n')
			next += int64(len(piece))
			if len(line) <= maxLine {
				line = append(line, piece...)
			}
			if errors.Is(err, bufio.ErrBufferFull) {
				continue
			}
			if err != nil && !errors.Is(err, io.EOF) {
				*failed = err
				return
			}
			if !yield(start, bytes.TrimSuffix(line, []byte{'\n'})) || err != nil {
				return
			}
			line, start = nil, next
		}
	}
}

// backward is forward from the last line to the first. A line is valid only
// until the next.
func (p *part) backward(failed *error) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		var unread []byte // the file's bytes from offset up to the last line yielded
		offset := p.to
		for {
			if i := bytes.LastIndexByte(unread, '\n'); i >= 0 {
				if !yield(offset+int64(i)+1, unread[i+1:]) {
					return
				}
				unread = unread[:i]
				continue
			}
			if offset == p.from {
				yield(offset, unread)
				return
			}
			unread = unread[:min(len(unread), maxLine+1)]
			// Doubling keeps a long line from being copied over and over.
			size := min(int64(max(chunk, len(unread))), offset-p.from)
			offset -= size
			more := make([]byte, size, int(size)+len(unread))
			if _, err := p.file.ReadAt(more, offset); err != nil {
				*failed = err
				return
			}
			unread = append(more, unread...)
		}
	}
}
