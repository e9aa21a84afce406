package policy

import (
	"strings"
	"testing"
	"time"
)

func TestSetReadsLimits(t *testing.T) {
	for _, c := range []struct {
		key, text string
		want      Limits
	}{
		{"timeout", "1m30s", Limits{Timeout: 90 * time.Second}},
		{"timeout", "1.5", Limits{Timeout: 1500 * time.Millisecond}},
		{"memory", "512MiB", Limits{Memory: 512 << 20}},
		{"memory", "1.5 gb", Limits{Memory: 3 << 29}},
		{"cpus", "0.5", Limits{CPUs: 0.5}},
		{"pids", "8", Limits{PIDs: 8}},
		{"output", "100", Limits{Output: 100}},
		{"disk", "2g", Limits{Disk: 2 << 30}},
	} {
		var got Limits
		if err := got.Set(c.key, c.text); err != nil || got != c.want {
			t.Errorf("Set(%s, %s) = %+v, %v; want %+v", c.key, c.text, got, err, c.want)
		}
	}
}

func TestSetRefusesBadValues(t *testing.T) {
	for _, key := range LimitKeys() {
		for _, text := range []string{"", "0", "-1", "NaN", "Inf", "1e300", "lots", "1,5"} {
			var l Limits
			if err := l.Set(key, text); err == nil || !strings.Contains(err.Error(), key) || l != (Limits{}) {
				t.Errorf("Set(%s, %q) = %+v, %v; want an error that names the key", key, text, l, err)
			}
		}
	}
}

func TestLowerNeverRaises(t *testing.T) {
	want := DefaultLimits()
	want.PIDs = 4
	if got, err := DefaultLimits().Lower(Limits{PIDs: 4, Memory: 1 << 30}); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	_, err := DefaultLimits().Lower(Limits{Timeout: time.Hour})
	if err == nil || !strings.Contains(err.Error(), "timeout 1h0m0s is above the limit of 2m0s") {
		t.Errorf("raising the timeout gave %v", err)
	}
}
