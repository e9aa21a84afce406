package draft

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/trust"
	"skilld/internal/disk"
	"skilld/internal/refusal"
	"skilld/internal/regular"
	"skilld/internal/text"
)

const byteOrderMark = "\ufeff"

// file is the configuration as it was found.
type file struct {
	name   string // as given
	path   string // absolute, with no symlink among its folders
	exists bool
	data   []byte
	// content is UTF-8 with no byte order mark. Bytes that are not valid stay as they are.
	content string
}

func open(named string) (*file, error) {
	f := &file{name: cmp.Or(named, trust.FileName)}
	dir, err := config.FolderOf(f.name)
	if err != nil {
		return nil, f.failed("read", err)
	}
	f.path = filepath.Join(dir, filepath.Base(f.name))
	info, err := os.Lstat(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	} else if err == nil && named == "" && info.Mode()&fs.ModeSymlink != 0 {
		return nil, refusal.Invalid.Errorf("invalid_config", "%s is a symlink; to write to where it leads, name it with --config", f.name)
	}
	if f.data, err = regular.Read(os.OpenFile, f.path, config.MaxFileSize); err != nil {
		return nil, f.failed("read", err)
	}
	f.exists, f.content = true, strings.TrimPrefix(string(f.data), byteOrderMark)
	if text.IsUTF16(f.data) {
		f.content = string(text.Decode(f.data))
	}
	return f, nil
}

func (f *file) failed(verb string, err error) error {
	return refusal.Invalid.Errorf("invalid_config", "%s: cannot %s the configuration: %w", f.name, verb, regular.Cause(err))
}

func (f *file) blank() bool { return strings.TrimSpace(f.content) == "" }

// encode returns content in the file's own encoding.
func (f *file) encode(content string) []byte {
	switch {
	case text.IsUTF16(f.data):
		order := map[byte]unicode.Endianness{0xff: unicode.LittleEndian, 0xfe: unicode.BigEndian}[f.data[0]]
		content, _ = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(content) // it has every character
	case bytes.HasPrefix(f.data, []byte(byteOrderMark)):
		content = byteOrderMark + content
	}
	return []byte(content)
}

func (f *file) replace(content string) error {
	if now, err := regular.Read(os.OpenFile, f.path, config.MaxFileSize); !bytes.Equal(now, f.data) || (err == nil) != f.exists {
		return refusal.Conflict.Errorf("invalid_config", "%s has changed meanwhile, and is left as it is; try again", f.name)
	}
	if err := disk.Replace(f.path, f.encode(content)); err != nil {
		return f.failed("write", err)
	}
	return nil
}
