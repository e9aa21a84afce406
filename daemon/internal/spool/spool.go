// Package spool keeps bytes that wait, such as a queued run's stdin or the output
// that a client has yet to read, without letting them fill the daemon's memory.
//
// A [Buffer] starts in memory. All buffers of the process draw on one small pool,
// and one that finds the pool empty goes on in a temporary file. So a quiet daemon
// never touches the disk, and a busy one does not grow. A [Capture] is a buffer
// that keeps only the two ends of a stream.
package spool

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// Small is the size up to which a buffer needs neither the pool nor a file. Memory
// is taken from the pool in chunks of this size.
const Small = 8 << 10

const poolChunks = 32 << 20 / Small

var pool = semaphore.NewWeighted(poolChunks)

// Dir is where buffers put their files.
type Dir struct {
	// Path names the folder. Without one, buffers stay in memory at any size.
	Path string
	// Used, if set, counts the bytes in the files.
	Used *atomic.Int64
}

// Buffer is a sequence of bytes that must be closed. It is safe for concurrent
// use. After a failure, every use returns the same error.
type Buffer struct {
	Dir Dir

	mu     sync.Mutex
	chunks [][]byte // the first bytes
	pooled int64    // how many of the chunks are the pool's
	file   *os.File // the rest
	size   int64
	err    error
}

// Write appends to the buffer.
func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.write(p, b.size)
}

// WriteAt overwrites or appends. It must leave no gap.
func (b *Buffer) WriteAt(p []byte, offset int64) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.write(p, offset)
}

func (b *Buffer) write(p []byte, offset int64) (n int, err error) {
	for n < len(p) && b.err == nil {
		i, at := int(offset/Small), int(offset%Small)
		if i == len(b.chunks) && b.file == nil {
			b.grow()
			continue
		}
		written := 0
		if i < len(b.chunks) {
			if chunk, end := b.chunks[i], min(at+len(p)-n, Small); end > len(chunk) {
				b.chunks[i] = slices.Grow(chunk, end-len(chunk))[:end]
			}
			written = copy(b.chunks[i][at:], p[n:])
		} else {
			written, err = b.file.WriteAt(p[n:], offset-b.inMemory())
			b.fail(err)
			b.count(max(offset+int64(written)-b.size, 0))
		}
		n, offset = n+written, offset+int64(written)
		b.size = max(b.size, offset)
	}
	return n, b.err
}

// grow adds a chunk, or else the file.
func (b *Buffer) grow() {
	switch {
	case len(b.chunks) == 0 || b.Dir.Path == "":
		b.chunks = append(b.chunks, nil)
	case pool.TryAcquire(1):
		b.chunks = append(b.chunks, make([]byte, 0, Small))
		b.pooled++
	default:
		// A file without a name is gone when the daemon is, however that ends.
		file, err := os.CreateTemp(b.Dir.Path, ".spool-")
		if err == nil {
			b.file, err = file, os.Remove(file.Name())
		}
		b.fail(err)
	}
}

// ReadAt implements [io.ReaderAt].
func (b *Buffer) ReadAt(p []byte, offset int64) (n int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for n < len(p) && b.err == nil {
		read := 0
		switch {
		case offset >= b.size:
			return n, io.EOF
		case offset < b.inMemory():
			read = copy(p[n:], b.chunks[offset/Small][offset%Small:])
		default:
			read, err = b.file.ReadAt(p[n:][:min(int64(len(p)-n), b.size-offset)], offset-b.inMemory())
			b.fail(err)
		}
		n, offset = n+read, offset+int64(read)
	}
	return n, b.err
}

// Size returns the number of bytes in the buffer.
func (b *Buffer) Size() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size
}

// Reader reads what the buffer holds now, from its start.
func (b *Buffer) Reader() *io.SectionReader { return io.NewSectionReader(b, 0, b.Size()) }

// Err returns the first failure, for a user whose reader or writer drops errors.
func (b *Buffer) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err
}

// Close frees the buffer. It can be called again.
func (b *Buffer) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.file != nil {
		b.file.Close()
		b.count(b.inMemory() - b.size)
	}
	if b.pooled > 0 {
		pool.Release(b.pooled)
	}
	b.chunks, b.pooled, b.file, b.err = nil, 0, nil, fs.ErrClosed
}

func (b *Buffer) inMemory() int64 { return int64(len(b.chunks)) * Small }

func (b *Buffer) count(bytes int64) {
	if b.Dir.Used != nil {
		b.Dir.Used.Add(bytes)
	}
}

// fail keeps the first error, without the host's path, since a caller may see it.
func (b *Buffer) fail(err error) {
	if err != nil && b.err == nil {
		b.err = fmt.Errorf("keep waiting input or output in a file: %w", cmp.Or(errors.Unwrap(err), err))
	}
}
