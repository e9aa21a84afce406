package netns

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"skilld/sandbox/internal/contract"
)

func query(t testing.TB, name string, kind dnsmessage.Type) []byte {
	packet, err := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}}).Pack()
	if err != nil {
		t.Fatal(err)
	}
	return packet
}

func ask(t *testing.T, n *names, name string, kind dnsmessage.Type) (addr netip.Addr, code dnsmessage.RCode) {
	var reply dnsmessage.Message
	if packet, err := n.answer(query(t, name, kind)); err != nil || reply.Unpack(packet) != nil {
		t.Fatalf("no answer for %s: %v", name, err)
	}
	for _, answer := range reply.Answers {
		addr = netip.AddrFrom4(answer.Body.(*dnsmessage.AResource).A)
	}
	return addr, reply.RCode
}

func TestANamesBlockHasThePortsOfItsRoutes(t *testing.T) {
	routes := []contract.Route{{Host: "*.a.test", Port: 1}, {Host: "*.b.a.test", Port: 2}, {Host: "c.b.a.test", Port: 3}, {Host: "any.a.test"}, {Host: "198.18.0.2", Port: 4}}
	for port := range maxBlocks {
		routes = append(routes, contract.Route{Host: fmt.Sprint("n", port), Port: 100 + port})
	}
	n := newNames(routes)
	for name, want := range map[string][]int{
		"a.test": nil, "xa.test": nil, "b.a.test": {1}, "x.y.b.a.test": {1, 2}, "c.b.a.test": {1, 2, 3}, "any.a.test": {contract.AnyPort},
		"n0": {100}, fmt.Sprint("n", maxBlocks-1): {contract.AnyPort},
	} {
		addr, _ := ask(t, n, name+".", dnsmessage.TypeA)
		block := 0
		for !netip.PrefixFrom(address(block, 0), blockBits).Contains(addr) {
			block++
		}
		if to := n.destination(netip.AddrPortFrom(addr, 7)); !slices.Equal(n.ports[block], want) || to.Host != name || addr == self || addr.String() == "198.18.0.2" {
			t.Errorf("%s got %s, which has the ports %v and leads to %s", name, addr, n.ports[block], to)
		}
	}
}

func TestOtherNamesCannotUseUpAGrantedOnesAddress(t *testing.T) {
	n := newNames([]contract.Route{{Host: "api.test", Port: 443}})
	first, _ := ask(t, n, "first.", dnsmessage.TypeA)
	for i := range blockSize {
		n.lookUp(fmt.Sprint("n", i))
	}
	if _, code := ask(t, n, "more.", dnsmessage.TypeA); code != dnsmessage.RCodeServerFailure {
		t.Errorf("past the limit: %s", code)
	}
	if again, _ := ask(t, n, "FIRST.", dnsmessage.TypeA); again != first {
		t.Errorf("%s became %s", first, again)
	}
	if addr, _ := ask(t, n, "api.test.", dnsmessage.TypeA); !addr.IsValid() {
		t.Error("the granted name has no address")
	}
}

func TestAnswersWithNoMadeUpAddress(t *testing.T) {
	for _, test := range []struct {
		name string
		kind dnsmessage.Type
		want string
	}{
		{"localhost.", dnsmessage.TypeA, "127.0.0.1 RCodeSuccess"},
		{"api.test.", dnsmessage.TypeAAAA, "invalid IP RCodeSuccess"},
		{"10.0.0.5.", dnsmessage.TypeA, "invalid IP RCodeNameError"},
		{"2.0.18.198.in-addr.arpa.", dnsmessage.TypePTR, "invalid IP RCodeNameError"},
	} {
		if got := fmt.Sprint(ask(t, newNames(nil), test.name, test.kind)); got != test.want {
			t.Errorf("%s %s: %s, want %s", test.name, test.kind, got, test.want)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	valid := query(f, "api.test.", dnsmessage.TypeA)
	for _, size := range []int{0, 12, 15, len(valid)} {
		f.Add(valid[:size])
	}
	f.Fuzz(func(t *testing.T, query []byte) {
		if answer, err := newNames(nil).answer(query); err == nil && (len(answer) > 512 || new(dnsmessage.Message).Unpack(answer) != nil) {
			t.Errorf("%q is answered with %q", query, answer)
		}
	})
}
