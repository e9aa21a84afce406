package netns

import (
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// serveDNS answers queries until the socket is closed.
func (n *names) serveDNS(socket net.PacketConn) {
	query := make([]byte, 1500)
	for {
		size, from, err := socket.ReadFrom(query)
		if err != nil {
			return
		}
		if answer, err := n.answer(query[:size]); err == nil {
			_, _ = socket.WriteTo(answer, from)
		}
	}
}

// answer gives a name an IPv4 address, and no record of any other type.
func (n *names) answer(query []byte) ([]byte, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil {
		return nil, err
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, Response: true, Authoritative: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	question, err := parser.Question()
	if err != nil {
		reply.RCode = dnsmessage.RCodeFormatError
		return reply.Pack()
	}
	reply.Questions = []dnsmessage.Question{question}
	name := strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
	_, notAddress := netip.ParseAddr(name)
	switch {
	case name == "" || notAddress == nil || question.Type == dnsmessage.TypePTR:
		reply.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA:
		addr, ok := netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
		if name != "localhost" {
			addr, ok = n.lookUp(name)
		}
		if !ok {
			reply.RCode = dnsmessage.RCodeServerFailure
			break
		}
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 3600},
			Body:   &dnsmessage.AResource{A: addr.As4()},
		}}
	}
	return reply.Pack()
}
