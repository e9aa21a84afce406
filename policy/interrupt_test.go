package policy

import "testing"

func TestInterruptIsNeverAllowed(t *testing.T) {
	write := []Operation{Write}
	r, err := Compile([]Rule{
		{Operations: write, Paths: []string{"/closed/ask/**", "/open/*.md"}, Mode: Interrupt},
		{Operations: write, Paths: []string{"/closed/**"}, Mode: Deny},
	})
	if err != nil {
		t.Fatal(err)
	}
	for path, interrupts := range map[string]bool{"/closed/ask/a": true, "/open/a.md": true, "/closed/a": false} {
		if d := r.Decide(Write, path); d.Allowed() || d.Verdict != Deny || d.Interrupts() != interrupts {
			t.Errorf("%v: verdict %s, interrupts %t", d, d.Verdict, d.Interrupts())
		}
	}
	for dir, want := range map[string][3]bool{ // uniform, may allow, may interrupt
		"/closed": {false, false, true}, "/closed/ask": {true, false, true}, "/closed/other": {true, false, false},
		"/open": {false, true, true}, "/open/sub": {true, true, false},
	} {
		uniform, _ := r.Uniform(Write, dir)
		if got := [3]bool{uniform, r.MayAllowBeneath(Write, dir), r.MayInterruptBeneath(Write, dir)}; got != want {
			t.Errorf("%s: got %v, want %v", dir, got, want)
		}
	}
}
