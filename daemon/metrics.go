package daemon

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/event"
)

// metrics carry no name of a skill, profile or path: every known caller can
// read them. A nil *metrics counts nothing.
type metrics struct {
	handler                         http.Handler
	runs, refusals, denials, claims *prometheus.CounterVec
	latency, waiting                prometheus.Histogram
}

func (s *Service) newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	counter := func(name, label, help string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Namespace: "skilld", Name: name, Help: help}, []string{label})
	}
	histogram := func(name, help string) prometheus.Histogram {
		return add.NewHistogram(prometheus.HistogramOpts{Namespace: "skilld", Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.001, 2, 19)})
	}
	gauge := func(name, help string, value func() int64) {
		add.NewGaugeFunc(prometheus.GaugeOpts{Namespace: "skilld", Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("runs_active", "Runs under way.", func() int64 { return int64(s.queue.Load().Running) })
	gauge("queue_length", "Runs that wait for their turn.", func() int64 { return int64(s.queue.Load().Waiting) })
	gauge("reserved_memory_bytes", "Sum of the memory limits of the runs under way.", func() int64 { return s.queue.Load().Memory })
	gauge("pool_ready", "Sandboxes that are prepared and wait for a run.", func() int64 { return int64(s.pool.Ready()) })
	return &metrics{
		handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		runs:     counter("runs_total", "status", "Runs that ended."),
		refusals: counter("refusals_total", "code", "Requests that were refused."),
		denials:  counter("denials_total", "operation", "Denials reported in results."),
		claims:   counter("pool_claims_total", "result", "Looks for a prepared sandbox: hit, miss or stale."),
		latency:  histogram("run_duration_seconds", "Time from a request to its result, with the wait for its turn."),
		waiting:  histogram("queue_wait_seconds", "Time from a request to its turn."),
	}
}

// Metrics serves the Prometheus metrics of a long-lived service.
func (s *Session) Metrics() http.Handler { return s.service.metrics.handler }

func (m *metrics) count(record event.Event) {
	switch {
	case record.Event == audit.Refusal:
		m.refusals.WithLabelValues(record.ErrorCode).Inc()
	case record.Event == audit.RunEnd:
		m.runs.WithLabelValues(record.Status).Inc()
		for _, denial := range record.Denials {
			m.denials.WithLabelValues(denial.Operation).Inc()
		}
	}
}

func (m *metrics) claimed(result string) {
	if m != nil {
		m.claims.WithLabelValues(result).Inc()
	}
}

func (m *metrics) timed(asked, admitted time.Time) {
	if m != nil {
		m.waiting.Observe(admitted.Sub(asked).Seconds())
		m.latency.Observe(time.Since(asked).Seconds())
	}
}
