package policy

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/docker/go-units"

	"skilld/internal/refusal"
)

// Limits bound one run. A zero field is not set.
type Limits struct {
	Timeout time.Duration
	Memory  int64
	CPUs    float64
	PIDs    int64
	Output  int64 // of stdout, and of stderr
	Disk    int64
}

// DefaultLimits returns the limits that hold where the operator sets none.
func DefaultLimits() Limits {
	return Limits{Timeout: 120 * time.Second, Memory: units.GiB, CPUs: 1, PIDs: 256, Output: 10 * units.MiB, Disk: units.GiB}
}

// limit describes one field of Limits, as a number.
type limit struct {
	key         string
	least, most float64
	example     string
	parse       func(string) (float64, error)
	format      func(float64) string
	get         func(Limits) float64
	set         func(*Limits, float64)
}

// The bounds are what the kernel accepts and what a process needs to start.
var limits = []limit{
	{"timeout", float64(time.Millisecond), float64(30 * 24 * time.Hour), "30s or 5m", parseDuration, formatDuration,
		func(l Limits) float64 { return float64(l.Timeout) }, func(l *Limits, v float64) { l.Timeout = time.Duration(v) }},
	{"memory", 6 * units.MiB, units.PiB, "512MiB or 2GiB", parseSize, units.BytesSize,
		func(l Limits) float64 { return float64(l.Memory) }, func(l *Limits, v float64) { l.Memory = int64(v) }},
	{"cpus", 0.01, 4096, "0.5 or 2", parseNumber, formatNumber,
		func(l Limits) float64 { return l.CPUs }, func(l *Limits, v float64) { l.CPUs = v }},
	{"pids", 1, 1 << 20, "64", parseCount, formatNumber,
		func(l Limits) float64 { return float64(l.PIDs) }, func(l *Limits, v float64) { l.PIDs = int64(v) }},
	{"output", 1, units.PiB, "64KiB or 10MiB", parseSize, units.BytesSize,
		func(l Limits) float64 { return float64(l.Output) }, func(l *Limits, v float64) { l.Output = int64(v) }},
	{"disk", 1, units.PiB, "100MiB or 2GiB", parseSize, units.BytesSize,
		func(l Limits) float64 { return float64(l.Disk) }, func(l *Limits, v float64) { l.Disk = int64(v) }},
}

// LimitKeys returns the names that [Limits.Set] knows.
func LimitKeys() []string {
	keys := make([]string, len(limits))
	for i, f := range limits {
		keys[i] = f.key
	}
	return keys
}

// Set sets one limit from its text in a configuration, a flag or a request. A
// bare number is seconds or bytes, and size units are powers of 1024.
func (l *Limits) Set(key, text string) error {
	for _, f := range limits {
		if f.key != key {
			continue
		}
		v, err := f.parse(text)
		if err != nil || math.IsNaN(v) {
			return refusal.Invalid.Errorf("invalid_limit", "%s: cannot read %q; write it like %s", key, text, f.example)
		}
		if v < f.least || v > f.most {
			return refusal.Invalid.Errorf("invalid_limit", "%s: %q is not between %s and %s; write it like %s",
				key, text, f.format(f.least), f.format(f.most), f.example)
		}
		f.set(l, v)
		return nil
	}
	return refusal.Invalid.Errorf("invalid_limit", "there is no limit named %q", key)
}

// Override returns l with each limit that over sets.
func (l Limits) Override(over Limits) Limits {
	for _, f := range limits {
		f.set(&l, cmp.Or(f.get(over), f.get(l)))
	}
	return l
}

// Lower is Override for a caller, who may not raise a limit.
func (l Limits) Lower(asked Limits) (Limits, error) {
	for _, f := range limits {
		if f.get(asked) > f.get(l) {
			return l, refusal.Forbidden.Errorf("limit_exceeded",
				"%s %s is above the limit of %s; a request can only lower a limit, and the operator raises it with limits.%s",
				f.key, f.format(f.get(asked)), f.format(f.get(l)), f.key)
		}
	}
	return l.Override(asked), nil
}

func parseNumber(text string) (float64, error) { return strconv.ParseFloat(text, 64) }
func formatNumber(v float64) string            { return strconv.FormatFloat(v, 'f', -1, 64) }
func formatDuration(v float64) string          { return fmt.Sprint(time.Duration(v)) }

func parseCount(text string) (float64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	return float64(n), err
}

func parseSize(text string) (float64, error) {
	n, err := units.RAMInBytes(text)
	return float64(n), err
}

func parseDuration(text string) (float64, error) {
	if seconds, err := parseNumber(text); err == nil {
		return seconds * float64(time.Second), nil
	}
	d, err := time.ParseDuration(text)
	return float64(d), err
}
