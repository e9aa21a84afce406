package client

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestNewRemoteKeepsTheTokenOffTheNetwork(t *testing.T) {
	for address, ok := range map[string]bool{
		"https://a.test": true, "https://a.test:8443/skilld/": true, "http://127.0.0.1:1": true, "http://[::1]:1": true, "http://localhost:1": true,
		"http://a.test": false, "http://localhost.a.test": false, "a.test:8443": false, "https://secret@a.test": false, "https://a.test?secret": false,
	} {
		if _, err := NewRemote(address, WithToken("secret")); (err == nil) != ok || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", address, err)
		}
	}
	if _, err := NewRemote("https://a.test"); err == nil {
		t.Error("no token is needed")
	}

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/skilld/v1/health" {
			t.Errorf("the token went to %s", r.URL)
		}
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}))
	defer server.Close()
	c, err := NewRemote(server.URL+"/skilld/", WithToken("secret"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Health(t.Context()); err == nil {
		t.Error("a redirect passes for an answer")
	}
}
