// Package cases runs the tests in a skill's tests/cases.yaml.
//
// A case is a request, its input files, and what the result must be. A [Runner]
// gives each case a new workspace, uploads the files, runs the script through the
// service as any caller would, and compares. A case fails if the result differs,
// and is an error if it could not be run. A file with a mistake runs no case.
package cases

import (
	"fmt"
	"os"

	"skilld/client"
	"skilld/internal/regular"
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
	return readFile(skill, c.from, maxContent)
}

// readFile reads through the skill's root, which no ".." or symlink can leave.
func readFile(skill *os.Root, name string, limit int64) ([]byte, error) {
	data, err := regular.Read(skill.OpenFile, name, limit)
	if err != nil {
		return nil, unreadable(name, err)
	}
	return data, nil
}

func unreadable(name string, err error) error {
	return fmt.Errorf("cannot read %.200q in the skill's folder: %w", name, err)
}
