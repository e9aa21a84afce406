package budget

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
)

func takeAll(a *Account) (n int) {
	for a.Take(1) {
		n++
	}
	return n
}

func TestALoneAccount(t *testing.T) {
	for limit, want := range map[int]int{1024: 234, 20_000: 3397, 524_288: 4096} {
		if got := takeAll(NewPool(DescriptorSize(limit)).Account("a")); got != want {
			t.Errorf("under a limit of %d it got %d; want %d", limit, got, want)
		}
	}
}

func TestOneTenantLeavesHalf(t *testing.T) {
	size := DescriptorSize(20_000)
	p := NewPool(size)
	for range 1000 {
		takeAll(p.Account("greedy"))
	}
	if held := p.Held(); held > (size.Reserved+size.Shared)/2 {
		t.Errorf("one tenant holds %d of %+v", held, size)
	}
	if got := takeAll(p.Account("other")); got < size.Floor+size.Shared/6 {
		t.Errorf("another got %d", got)
	}
}

func TestEveryRunOfAFullDaemonGetsItsFloor(t *testing.T) {
	p := NewPool(DescriptorSize(20_000))
	for run := range 64 {
		if got := takeAll(p.Account(fmt.Sprint(run % 16))); got < p.size.Floor {
			t.Fatalf("run %d got %d", run, got)
		}
	}
}

func TestBusyTenantsTendToEqualShares(t *testing.T) {
	p := NewPool(Size{Most: 1000, Shared: 3000})
	random := rand.New(rand.NewPCG(1, 2))
	// The first tenant has four times the runs, and starts first.
	var accounts []*Account
	for _, tenant := range "aaaaaaaaaaaaaaaabbbb" {
		accounts = append(accounts, p.Account(string(tenant)))
		takeAll(accounts[len(accounts)-1])
	}
	for range 2000 {
		a := accounts[random.IntN(len(accounts))]
		a.Give(min(a.shared, 10))
		for _, i := range random.Perm(len(accounts)) {
			takeAll(accounts[i])
		}
	}
	if a, b := p.shared.held["a"], p.shared.held["b"]; 4*b < 3*a {
		t.Errorf("the tenants hold %d and %d", a, b)
	}
	for _, a := range accounts {
		a.Give(a.shared)
	}
	if p.Held() != 0 || len(p.shared.held) != 0 {
		t.Errorf("left: %+v", p.shared)
	}
}

func TestWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := NewPool(Size{Most: 1, Shared: 10}).Account("")
		takeAll(a)
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error, 2)
		for range 2 {
			go func() { done <- a.Wait(ctx, 1) }()
		}
		synctest.Wait()
		a.Give(1)
		if synctest.Wait(); len(done) != 1 || <-done != nil {
			t.Fatal("one unit did not end exactly one wait")
		}
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}
