package inject

import (
	"io"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"
)

func BenchmarkNewAuthority(b *testing.B) {
	for b.Loop() {
		must(NewAuthority())
	}
}

// BenchmarkInjection takes turns between a secret's host and one that is only granted.
func BenchmarkInjection(b *testing.B) {
	bulk := make([]byte, 32<<20)
	must(rand.NewChaCha8([32]byte{}).Read(bulk))
	f := newFixture(b, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/bulk" {
			must(w.Write(bulk))
		}
	})
	for _, c := range []struct {
		name, path string
		reconnect  bool
	}{{name: "connection", reconnect: true}, {name: "request"}, {name: "download", path: "/bulk"}} {
		b.Run(c.name, func(b *testing.B) {
			client := f.client(false)
			var took [2]time.Duration
			for b.Loop() {
				for i, host := range []string{api, "https://granted.example.com"} {
					began := time.Now()
					must(io.Copy(io.Discard, f.open(client, request(host+c.path))))
					if took[i] += time.Since(began); c.reconnect {
						client.CloseIdleConnections()
					}
				}
			}
			b.ReportMetric(float64(took[0])/float64(took[1]), "injected/tunnelled")
			b.ReportMetric((took[0]-took[1]).Seconds()*1000/float64(b.N), "added-ms")
		})
	}
}
