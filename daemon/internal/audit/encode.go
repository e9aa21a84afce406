package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"skilld/internal/text"
)

const (
	// maxRecord is above what the kernel lets a program's arguments be by default.
	maxRecord = 4 << 20
	// What is left of each text and each list in a record past maxRecord. With
	// every byte escaped, that still fits.
	cutText = 1024
	cutList = 100
)

// encode returns a record's line. One that is too large is cut, not refused:
// a caller must not be able to keep a refusal or a run's end out of the log.
func encode(r Record) ([]byte, error) {
	line, err := marshal(r)
	if err != nil || len(line) <= maxRecord {
		return line, err
	}
	if line, err = marshal(cut(r)); len(line) > maxRecord {
		return nil, fmt.Errorf("the record is larger than %d bytes", maxRecord)
	}
	return line, err
}

// shorten encodes a run's end, and drops the last of its denials and connections
// until the line fits the limit or there are none.
func shorten(r Record, limit int) (Record, []byte, error) {
	for {
		line, err := encode(r)
		if err != nil || len(line) <= limit || len(r.Denials)+len(r.Connections) == 0 {
			return r, line, err
		}
		r.Truncated = true
		r.Denials, r.Connections = r.Denials[:len(r.Denials)*3/4], r.Connections[:len(r.Connections)*3/4]
	}
}

func marshal(r Record) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false) // so that grep finds a command's < > &
	err := encoder.Encode(r)
	return line.Bytes(), err
}

func cut(r Record) Record {
	r.Truncated = true
	r.Args, r.EnvNames, r.Denials = head(r.Args), head(r.EnvNames), head(r.Denials)
	r.SecretNames = head(r.SecretNames)
	texts := []*string{&r.Workspace, &r.Skill, &r.Script, &r.Command, &r.Image, &r.Path, &r.Error, &r.Caller.Profile}
	for _, list := range [][]string{r.Args, r.EnvNames, r.SecretNames} {
		for i := range list {
			texts = append(texts, &list[i])
		}
	}
	for i := range r.Denials {
		texts = append(texts, &r.Denials[i].Path, &r.Denials[i].Rule)
	}
	if r.Approval != nil {
		r.Approval = new(*r.Approval)
		texts = append(texts, &r.Approval.Path)
	}
	for _, s := range texts {
		if len(*s) > cutText {
			*s = (*s)[:text.Whole([]byte((*s)[:cutText]))]
		}
	}
	return r
}

// head copies the start of a list, which belongs to the caller.
func head[T any](list []T) []T { return slices.Clone(list[:min(len(list), cutList)]) }
