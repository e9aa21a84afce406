package netns

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"skilld/sandbox/internal/contract"
)

// A rule is matches, which go on to the next rule if they fail, and then actions.
type rule = []expr.Any

const (
	tcpFlagsAt = 13
	tcpSYN     = 0x02
	tcpRST     = 0x04
	tcpACK     = 0x10
)

// rules returns the chain that sees each packet on the loopback interface.
func (n *names) rules() []rule {
	accept := rule{&expr.Verdict{Kind: expr.VerdictAccept}}
	toProxy := slices.Concat(rule{&expr.Immediate{Register: 1, Data: portBytes(contract.ProxyPort)}, &expr.TProxy{RegPort: 1}}, accept)
	tcp := func(op expr.CmpOp) rule {
		return rule{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Op: op, Register: 1, Data: []byte{unix.IPPROTO_TCP}}}
	}
	// Later packets find their connection by themselves.
	rules := []rule{
		slices.Concat(tcp(expr.CmpOpNeq), accept),
		slices.Concat(field(expr.PayloadBaseTransportHeader, tcpFlagsAt, []byte{tcpSYN | tcpACK}, expr.CmpOpNeq, []byte{tcpSYN}), accept),
	}
	var outside []rule
	for _, r := range n.routes {
		addr, err := netip.ParseAddr(r.Host)
		if r.Host == "*" {
			outside = append(outside, slices.Concat(toPort(r.Port), toProxy))
		}
		if err != nil {
			continue
		}
		match := slices.Concat(toPrefix(netip.PrefixFrom(addr, addr.BitLen())), toPort(r.Port))
		if isOwn(addr) {
			// A server of the script's own comes first.
			ownServer := rule{&expr.Socket{Key: expr.SocketKeyTransparent, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{0}}}
			rules = append(rules, slices.Concat(match, ownServer, accept), slices.Concat(match, toProxy))
		} else {
			outside = append(outside, slices.Concat(match, toProxy))
		}
	}
	for _, own := range ownAddresses() {
		rules = append(rules, slices.Concat(toPrefix(own), accept))
	}
	for block, ports := range n.ports {
		for _, port := range ports {
			outside = append(outside, slices.Concat(toPrefix(netip.PrefixFrom(address(block, 0), blockBits)), toPort(port), toProxy))
		}
	}
	return append(slices.Concat(rules, outside), append(tcp(expr.CmpOpEq), &expr.Reject{Type: unix.NFT_REJECT_TCP_RST}))
}

// ownAddresses are those that mean the sandbox itself.
func ownAddresses() []netip.Prefix {
	return []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128"), netip.PrefixFrom(self, 32)}
}

func isOwn(addr netip.Addr) bool { return addr.IsLoopback() || addr == self }

func toPrefix(prefix netip.Prefix) rule {
	family, destinationAt := byte(unix.NFPROTO_IPV4), uint32(16)
	if prefix.Addr().Is6() {
		family, destinationAt = unix.NFPROTO_IPV6, 24
	}
	return append(rule{&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{family}}},
		field(expr.PayloadBaseNetworkHeader, destinationAt, net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen()), expr.CmpOpEq, prefix.Addr().AsSlice())...)
}

func toPort(port int) rule {
	if port == contract.AnyPort {
		return nil
	}
	return field(expr.PayloadBaseTransportHeader, 2, []byte{0xff, 0xff}, expr.CmpOpEq, portBytes(port))
}

func portBytes(port int) []byte { return binary.BigEndian.AppendUint16(nil, uint16(port)) }

// field compares some bits of a header with a value.
func field(header expr.PayloadBase, offset uint32, mask []byte, op expr.CmpOp, value []byte) rule {
	size := uint32(len(mask))
	return rule{
		&expr.Payload{DestRegister: 1, Base: header, Offset: offset, Len: size},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: size, Mask: mask, Xor: make([]byte, size)},
		&expr.Cmp{Op: op, Register: 1, Data: value},
	}
}
