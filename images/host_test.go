package images

import "testing"

func BenchmarkHost(b *testing.B) {
	for b.Loop() {
		if _, err := Host(nil); err != nil {
			b.Fatal(err)
		}
	}
}
