// Package cases owns a skill's tests/cases.yaml: it reads the file, runs each
// case through the service, and reports what differs.
package cases

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"skilld/client"
)

// maxContent bounds a file that a case supplies or compares.
const maxContent = 64 << 20

// testCase is one run and what it must come to.
type testCase struct {
	name    string
	line    int
	request client.Request // with no skill, workspace or stdin
	stdin   content
	files   []inputFile
	expect  expectation
}

// content is text from cases.yaml, or else the bytes of a file of the skill.
type content struct{ text, from string }

type inputFile struct {
	path string // in the container
	content
}

type expectation struct {
	status         string // when empty, the script must end by itself
	exitCode       *int
	stdout, stderr textCheck
	files          []fileCheck
	denials        []client.Denial // an empty field matches any value
	noDenials      bool
}

type textCheck struct {
	equals   *content
	contains []string
}

type fileCheck struct {
	path   string // in the container
	absent bool
	textCheck
}

func (c content) read(skill *os.Root) ([]byte, error) {
	if c.from == "" {
		return []byte(c.text), nil
	}
	return readRegular(skill, c.from, maxContent)
}

// openRegular opens a file through the skill's root, which no ".." or symlink
// can leave.
func openRegular(skill *os.Root, name string) (*os.File, error) {
	file, err := skill.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read %.200q in the skill's folder: %w", name, inner.Err)
	}
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, fmt.Errorf("%.200q is not a regular file", name)
	}
	return file, nil
}

func readRegular(skill *os.Root, name string, limit int64) ([]byte, error) {
	file, err := openRegular(skill, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readUpTo(file, name, limit)
}

func readUpTo(r io.Reader, name string, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%.200q is larger than the limit of %d MiB", name, limit>>20)
	}
	return data, err
}
