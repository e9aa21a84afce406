package client

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestTextThatIsNotUTF8IsNeverAltered(t *testing.T) {
	const bad = "hunter\xff"
	c := New(t.TempDir() + "/absent.sock")
	for field, request := range map[string]Request{
		"skill": {Skill: bad}, "script": {Script: bad}, "args": {Args: []string{"a", bad}}, "command": {Command: bad},
		"env": {Env: map[string]string{bad: ""}}, "secrets": {Secrets: map[string]string{"A": bad}},
		"workspace": {Workspace: bad}, "timeout": {Limits: Limits{Timeout: bad}}, "stdin": {Stdin: bad, StdinBase64: []byte("a")},
	} {
		_, err := c.Execute(t.Context(), request)
		if err == nil || !strings.Contains(err.Error(), field+" is not UTF-8") || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s: %v", field, err)
		}
	}
	if _, err := c.Activate(t.Context(), bad); err == nil || !strings.Contains(err.Error(), "message is not UTF-8") {
		t.Errorf("message: %v", err)
	}

	body, err := encode(Request{Stdin: bad, StdinBase64: []byte{}})
	var sent Request
	if err != nil || json.NewDecoder(body).Decode(&sent) != nil || string(sent.StdinBase64) != bad || sent.Stdin != "" {
		t.Errorf("stdin was sent as %+v, %v", sent, err)
	}
}
