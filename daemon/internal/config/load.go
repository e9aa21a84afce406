package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/docker/go-units"
	"gopkg.in/yaml.v3"

	"skilld/internal/text"
)

const maxFileSize = 1 << 20

// Load reads and checks a configuration file and the token files that it
// names. The error lists what is wrong, one "file:line: problem" a line.
func Load(path string) (*Config, error) {
	d := &decoder{file: path, budget: maxValues}
	c := Default()
	if root := d.parse(c); root != nil {
		d.config(value{node: root}, c)
	}
	if err := d.err(); err != nil {
		return nil, err
	}
	return c, nil
}

// parse returns the file's one document, or nil when there is none to decode.
func (d *decoder) parse(c *Config) *yaml.Node {
	content, err := ReadText(d.file, maxFileSize)
	if err == nil {
		d.dir, err = folderOf(d.file)
	}
	if err != nil {
		d.report(0, "cannot read the configuration: "+err.Error())
		return nil
	}
	c.File = filepath.Join(d.dir, filepath.Base(d.file))
	// A reload can catch an editor between truncating the file and writing it.
	if strings.TrimSpace(content) == "" {
		d.report(0, "the file is empty; for the defaults, write `version: 1`")
		return nil
	}
	var root *yaml.Node
	documents := yaml.NewDecoder(strings.NewReader(content))
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root
		case err != nil:
			d.syntax(err, content)
			return nil
		case isNull(document.Content[0]):
			// A stray `---` holds nothing that could be lost.
		case root != nil:
			d.report(document.Line, "a second YAML document starts here; remove the `---` and join the two")
			return nil
		default:
			root = document.Content[0]
		}
	}
}

// syntax reports a parser's error, which has its line only in its text.
func (d *decoder) syntax(err error, content string) {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	line := 1 // which the parser leaves out
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		number, cause, _ := strings.Cut(rest, ": ")
		line, _ = strconv.Atoi(number)
		message = cause
	}
	if rest, ok := strings.CutPrefix(message, "unknown anchor '"); ok {
		before, _, _ := strings.Cut(content, "*"+strings.TrimSuffix(rest, "' referenced"))
		line = 1 + strings.Count(before, "\n")
	}
	hint := "check the indentation, quotes and brackets from here on"
	switch {
	case strings.Contains(message, "anchor"), strings.Contains(message, "alphabetic or numeric"):
		hint = "put a pattern that starts with * in quotes"
	case strings.Contains("\n"+content, "\n```"):
		hint = "remove the ``` lines"
	case strings.Contains(content, "\u00a0"):
		hint = "the file has no-break spaces (U+00A0); replace them with plain ones"
	case strings.Contains(content, "\n\t"):
		hint = "indent with spaces, not tabs"
	}
	d.report(line, fmt.Sprintf("not valid YAML: %.200s; %s", message, hint))
}

// folderOf returns the real folder of a file, so that ".." in a relative path
// means what it would to a shell in that folder.
func folderOf(file string) (string, error) {
	dir, _ := filepath.Split(file)
	if !filepath.IsAbs(dir) {
		cwd, err := os.Getwd()
		if err != nil {
			return "", err
		}
		dir = cwd + "/" + dir
	}
	return filepath.EvalSymlinks(dir)
}

// ReadText reads a regular file of at most limit bytes. Its errors hold
// neither the path nor any of the content.
func ReadText(path string, limit int64) (string, error) {
	data, err := readRegular(path, limit)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return "", pathErr.Err
	}
	if err != nil {
		return "", err
	}
	data, err = text.Decode(data)
	return string(data), err
}

func readRegular(path string, limit int64) ([]byte, error) {
	// Without O_NONBLOCK, opening a FIFO waits for a writer.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("it is larger than %s", units.BytesSize(float64(limit)))
	}
	return data, err
}
