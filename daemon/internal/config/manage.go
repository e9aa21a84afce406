package config

import (
	"encoding/hex"
	"strings"

	"skilld/internal/yamlfile"
)

// Manage says how skills are chosen and installed.
type Manage struct {
	Language string // en or zh; empty when not set
	Scan     string // block, warn or off; empty means block
	// ScanExceptions are the content hashes that the scanner does not block.
	ScanExceptions []string
}

// scan reads a mode alone, or a map with one.
func (d *decoder) scan(v value, m *Manage) {
	mode := func(v value) { m.Scan = d.oneOf(v, "block", "warn", "off") }
	if len(yamlfile.Unalias(v.node).Content) == 0 && yamlfile.Unalias(v.node).ShortTag() != "!!map" {
		mode(v)
		return
	}
	note := func(v value) { d.scalar(v, "text for people") }
	d.fields(v, fields{
		"mode": mode,
		"exceptions": orNull(func(v value) {
			for _, item := range d.list(v, "[{skill: NAME, sha256: HASH}]") {
				d.fields(item, fields{
					"sha256": func(v value) { m.ScanExceptions = append(m.ScanExceptions, d.sha256(v)) },
					"skill":  note,
					"reason": note,
				}, "sha256")
			}
		}),
	})
}

func (d *decoder) sha256(v value) string {
	written := d.scalar(v, "a skill's content hash")
	hash := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(written)), "sha256:")
	if sum, err := hex.DecodeString(hash); written != "" && (err != nil || len(sum) != 32) {
		d.fail(v, "%.80q is not 64 hex digits; the refusal of the skill gives its hash", written)
	}
	return hash
}
