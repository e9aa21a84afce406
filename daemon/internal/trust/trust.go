// Package trust decides which skilld.yaml a command reads when no flag names one.
//
// A cloned repository can bring such a file, and a script can write one, so being in the
// current folder is not enough. A trusted file has a mark, which is a comment with a random
// word, and the user's state folder has a record of that word at that path. The file can
// be edited freely; another file at its path lacks the word, and a copy lacks the record.
package trust

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"skilld/daemon/internal/config"
	"skilld/internal/disk"
	"skilld/internal/regular"
)

// FileName is the only one that is looked for.
const FileName = "skilld.yaml"

const (
	// records holds a file for each trusted path, with the word on its first line and then the path.
	records    = "trusted-v1"
	markPrefix = "## skilld-id: "
	maxRecord  = 8 << 10
)

// NewMark returns the line that makes a file one that [Record] takes.
func NewMark() string { return markPrefix + rand.Text() }

// WithNewMark returns content with a mark that nobody else has seen.
func WithNewMark(content string) string {
	if old := word(content); old != "" {
		return strings.Replace(content, "skilld-id: "+old, "skilld-id: "+rand.Text(), 1)
	}
	if strings.Contains(content, "\r\n") {
		return NewMark() + "\r\n" + content
	}
	return NewMark() + "\n" + content
}

func word(content string) string {
	_, rest, _ := strings.Cut(content, "skilld-id: ")
	if found := rest[:len(rest)-len(strings.TrimLeft(rest, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"))]; len(found) >= 26 {
		return found
	}
	return ""
}

func recordOf(state, file string) string {
	return filepath.Join(state, records, fmt.Sprintf("%x", sha256.Sum256([]byte(file))))
}

// Record trusts the marked content at a path, whose folder has no symlink in it.
func Record(state, file, content string) error {
	if err := os.MkdirAll(filepath.Join(state, records), 0o700); err != nil {
		return err
	}
	return disk.Replace(recordOf(state, file), []byte(word(content)+"\n"+file))
}

// Holds reports whether any of the state folders trusts this content at this path.
func Holds(states []string, file, content string) (bool, error) {
	for _, state := range states {
		record, err := regular.Read(os.OpenFile, recordOf(state, file), maxRecord)
		if regular.HostFault(err) {
			return false, fmt.Errorf("cannot tell whether %s is trusted: %w", file, err)
		}
		if word(content) != "" && string(record) == word(content)+"\n"+file {
			return true, nil
		}
	}
	return false, nil
}

// Find returns the nearest trusted file in a folder or above it, or "". Passed are the files
// on the way that are marked or recorded, but not both: their owner may think them in force.
func Find(states []string, dir string) (file string, passed []string, err error) {
	for ; ; dir = filepath.Dir(dir) {
		file = filepath.Join(dir, FileName)
		if content, unreadable := config.ReadText(file, config.MaxFileSize); !regular.Absent(unreadable) {
			recorded := slices.ContainsFunc(states, func(state string) bool {
				_, err := os.Lstat(recordOf(state, file))
				return err == nil
			})
			if unreadable != nil && (recorded || regular.HostFault(unreadable)) {
				return "", nil, fmt.Errorf("%s: cannot read the configuration: %w", file, unreadable)
			}
			if trusted, err := Holds(states, file, content); trusted || err != nil {
				return file, passed, err
			}
			if recorded || word(content) != "" {
				passed = append(passed, file)
			}
		}
		if dir == filepath.Dir(dir) {
			return "", passed, nil
		}
	}
}

// Files returns the paths that any of the state folders trusts. No script may write to them.
// It forgets one whose file is gone, or a script that had read the mark could put its own there.
func Files(states []string) (files []string, _ error) {
	for _, state := range states {
		// A folder that this user cannot read is not this user's.
		entries, err := os.ReadDir(filepath.Join(state, records))
		if regular.HostFault(err) {
			return nil, err
		}
		for _, entry := range entries {
			record, err := regular.Read(os.OpenFile, filepath.Join(state, records, entry.Name()), maxRecord)
			if regular.HostFault(err) {
				return nil, err
			}
			_, file, _ := strings.Cut(string(record), "\n")
			if !filepath.IsAbs(file) {
				continue
			}
			if _, err := os.Stat(file); err == nil || regular.HostFault(err) {
				files = append(files, file)
			} else if regular.Absent(err) {
				_ = os.Remove(recordOf(state, file)) // it may be gone already
			}
		}
	}
	return files, nil
}
