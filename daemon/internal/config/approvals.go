package config

import (
	"cmp"
	"time"
)

// Approvals says how one profile's runs wait for an approver.
type Approvals struct {
	Timeout time.Duration // for one answer
	MaxWait time.Duration // for all the answers of one run
	MaxAsks int           // of one run
	// Elicit lets the user of the profile's MCP client answer.
	Elicit bool
}

// approvalKeys are those that the top level or a profile sets.
type approvalKeys struct {
	timeout, maxWait time.Duration
	maxAsks          int
	elicit           *bool
}

func (d *decoder) approvals(v value, a *approvalKeys) {
	wait := func(v value) time.Duration {
		const most = 7 * 24 * time.Hour
		wait := d.duration(v)
		if wait > most {
			d.fail(v, "must be at most %v", most)
		}
		return wait
	}
	d.fields(v, fields{
		"timeout":  func(v value) { a.timeout = wait(v) },
		"max_wait": func(v value) { a.maxWait = wait(v) },
		"max_asks": func(v value) { a.maxAsks = d.count(v, 1, 1000) },
		"elicit":   func(v value) { a.elicit = new(d.boolean(v)) },
	})
}

// Approvals returns a profile's settings, or else the top level's.
func (c *Config) Approvals(name string) Approvals {
	own, all := cmp.Or(c.profile(name), &profile{}).approvals, c.global.approvals
	timeout := cmp.Or(own.timeout, all.timeout, 5*time.Minute)
	return Approvals{
		Timeout: timeout, MaxWait: cmp.Or(own.maxWait, all.maxWait, max(timeout, 30*time.Minute)),
		MaxAsks: cmp.Or(own.maxAsks, all.maxAsks, 32), Elicit: *cmp.Or(own.elicit, all.elicit, new(false)),
	}
}

// Approver reports whether a profile may decide for the runs of others.
func (c *Config) Approver(profile string) bool {
	p := c.profile(profile)
	return p != nil && p.approver
}

// HasApproverFor reports whether a profile other than this one is an approver.
func (c *Config) HasApproverFor(profile string) bool {
	for name, p := range c.profiles {
		if p.approver && name != profile {
			return true
		}
	}
	return false
}
