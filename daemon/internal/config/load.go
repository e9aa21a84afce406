package config

import (
	"os"
	"path/filepath"
	"strings"

	"gopkg.in/yaml.v3"

	"skilld/internal/refusal"
	"skilld/internal/regular"
	"skilld/internal/text"
	"skilld/internal/yamlfile"
)

// MaxFileSize is the limit on a configuration, in bytes.
const MaxFileSize = 1 << 20

// Load reads and checks a configuration file and the token files that it
// names. The error lists what is wrong, one "file:line: problem" a line.
func Load(path string) (*Config, error) {
	content, err := ReadText(path, MaxFileSize)
	if err != nil {
		return nil, refusal.Invalid.Errorf("invalid_config", "%s: cannot read the configuration: %v", path, err)
	}
	return Parse(path, content)
}

// Parse is [Load] for content that is, or will be, at a path.
func Parse(path, content string) (*Config, error) {
	d := &decoder{file: path, budget: maxValues}
	c := Default()
	if root := d.parse(content, c); root != nil {
		d.config(value{node: root}, c)
	}
	if err := d.err(); err != nil {
		return nil, err
	}
	c.Warnings = d.warnings
	return c, nil
}

// parse returns the file's one document, or nil when there is none to decode.
func (d *decoder) parse(content string, c *Config) *yaml.Node {
	var err error
	if d.dir, err = FolderOf(d.file); err != nil {
		d.report(0, "cannot read the configuration: "+err.Error())
		return nil
	}
	c.File = filepath.Join(d.dir, filepath.Base(d.file))
	// A reload can catch an editor between truncating the file and writing it.
	if strings.TrimSpace(content) == "" {
		d.report(0, "the file is empty; for the defaults, write `version: 1`")
		return nil
	}
	root, mistake := yamlfile.Parse(content, "check the indentation, quotes and brackets from here on")
	if mistake != nil {
		d.report(mistake.Line, mistake.Text)
	}
	return root
}

// FolderOf returns the real folder of a file, so that ".." in a relative path
// means what it would to a shell in that folder.
func FolderOf(file string) (string, error) {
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
	data, err := regular.Read(os.OpenFile, path, limit)
	if err != nil {
		return "", err
	}
	return string(text.Decode(data)), nil
}
