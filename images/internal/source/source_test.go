package source

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
)

type neverSent struct{}

var errSent = errors.New("sent")

func (neverSent) RoundTrip(*http.Request) (*http.Response, error) { return nil, errSent }

func TestPlainHTTPIsForLoopbackOnly(t *testing.T) {
	for url, want := range map[string]bool{
		"https://registry.example": true, "http://localhost:5000": true, "http://127.0.0.2": true, "http://[::1]:5000": true,
		"http://registry.example": false, "http://192.168.1.1:5000": false, "http://x.localhost": false, "http://127.0.0.1.example": false,
	} {
		_, err := tlsOnly{neverSent{}}.RoundTrip(httptest.NewRequest(http.MethodGet, url, nil)) //nolint:bodyclose // there is no response
		if errors.Is(err, errSent) != want {
			t.Errorf("%s: %v", url, err)
		}
	}
}
