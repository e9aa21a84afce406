// Package budget shares out what skilld's own process spends on behalf of runs
// and requests, such as descriptors, which no sandbox's limits cover.
//
// A [Pool] is the whole supply. An [Account] draws on it for one run or request,
// and belongs to a tenant. Nothing that was given can be taken back, so fairness
// comes from keeping room: an account gets more only while its holding plus its
// tenant's stays within what is still free. Thus an account gets at most a third
// of the supply and a tenant under half, a second tenant the same of the rest,
// and busy tenants tend to equal shares as they give back and take again.
//
// Each account's first units, its floor, come from a reserve that is shared out
// by the same rule. So what others hold above their floors never denies it one.
package budget

import (
	"context"
	"sync"
	"syscall"
)

// The process's descriptors. The pools leave over an eighth of its limit for what
// the configuration bounds, such as sandboxes.
var (
	// Descriptors is the pool of those that scripts keep open in gates and proxies.
	Descriptors = NewPool(DescriptorSize(DescriptorLimit()))
	// FileRequests is the pool of calls of the file API, each with up to three.
	FileRequests = NewPool(Size{Most: 1, Shared: min(DescriptorLimit()/32, 2048)})
)

// DescriptorSize returns the size of [Descriptors] under a process's limit.
func DescriptorSize(limit int) Size {
	return Size{Floor: 64, Most: 4096, Reserved: limit / 4, Shared: limit / 2}
}

// DescriptorLimit returns how many the process may have open.
func DescriptorLimit() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // a failure leaves an empty pool
	return int(min(limit.Cur, 1<<30))
}

// Size describes a pool.
type Size struct {
	Floor, Most      int // for one account
	Reserved, Shared int // for all accounts: up to their floors, and above them
}

// Pool is a supply of one resource. It is safe for concurrent use.
type Pool struct {
	size Size

	mu               sync.Mutex
	reserved, shared supply
	freed            chan struct{} // closed by the next Give; nil while nobody waits
}

type supply struct {
	free int
	held map[any]int // by tenant
}

// NewPool returns a pool of which nothing is taken.
func NewPool(size Size) *Pool {
	return &Pool{size: size, reserved: supply{size.Reserved, map[any]int{}}, shared: supply{size.Shared, map[any]int{}}}
}

// Held returns how much all accounts hold.
func (p *Pool) Held() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.size.Reserved - p.reserved.free + p.size.Shared - p.shared.free
}

// Account is what one run or request holds. It is safe for concurrent use, and
// needs no closing once all is given back.
type Account struct {
	pool             *Pool
	tenant           any
	reserved, shared int
}

// Account returns a new account. One with no tenant's name is a tenant of its own.
func (p *Pool) Account(tenant string) *Account {
	a := &Account{pool: p, tenant: tenant}
	if tenant == "" {
		a.tenant = a
	}
	return a
}

// Take takes n units, or reports that the account may not have them now.
func (a *Account) Take(n int) bool {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	return a.take(n)
}

// Wait takes n units as soon as the account may have them.
func (a *Account) Wait(ctx context.Context, n int) error {
	for p := a.pool; ; {
		p.mu.Lock()
		if a.take(n) {
			p.mu.Unlock()
			return nil
		}
		if p.freed == nil {
			p.freed = make(chan struct{})
		}
		freed := p.freed
		p.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Give returns n units that were taken.
func (a *Account) Give(n int) {
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	shared := min(n, a.shared)
	p.shared.move(a.tenant, &a.shared, -shared)
	p.reserved.move(a.tenant, &a.reserved, shared-n)
	if p.freed != nil {
		close(p.freed)
		p.freed = nil
	}
}

func (a *Account) take(n int) bool {
	p := a.pool
	switch {
	case a.reserved+a.shared+n > p.size.Most:
		return false
	case a.reserved+n <= p.size.Floor && p.reserved.take(a.tenant, &a.reserved, n):
		return true
	}
	return p.shared.take(a.tenant, &a.shared, n)
}

func (s *supply) take(tenant any, own *int, n int) bool {
	if (*own+n)+(s.held[tenant]+n) > s.free-n {
		return false
	}
	s.move(tenant, own, n)
	return true
}

func (s *supply) move(tenant any, own *int, n int) {
	*own += n
	s.free -= n
	if s.held[tenant] += n; s.held[tenant] == 0 {
		delete(s.held, tenant)
	}
}
