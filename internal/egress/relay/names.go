// Package relay carries a sandbox's allowed connections, and answers its name
// lookups without asking anyone.
//
// A lookup yields a synthetic address that stands for the name. So nothing
// leaks through DNS, and the tool never chooses the address that we dial.
package relay

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sandboxd/sandboxd/netrules"
)

const (
	// Addresses come from 198.18.0.0/15, which is set aside for benchmarks.
	addressSpace = 1<<17 - 2
	// maxNames is how many names are remembered; the oldest go first.
	maxNames   = 16384
	ttlSeconds = 60
)

// Names maps names to synthetic addresses and back.
type Names struct {
	rules atomic.Pointer[netrules.Rules]
	host  func() resolverConfig

	mu      sync.Mutex
	issued  uint32
	indexes map[netrules.Host]uint32
	hosts   map[uint32]netrules.Host
}

// NewNames returns an empty mapping.
func NewNames(rules *netrules.Rules) *Names {
	n := &Names{host: sync.OnceValue(readResolverConfig), indexes: map[netrules.Host]uint32{}, hosts: map[uint32]netrules.Host{}}
	n.Use(rules)
	return n
}

// Use replaces the rules that tell which names the policy knows.
func (n *Names) Use(rules *netrules.Rules) { n.rules.Store(rules) }

func synthetic(index uint32) (v4, v6 netip.Addr) {
	high := byte(index>>16) & 1
	middle := byte(index >> 8)
	low := byte(index)
	v4 = netip.AddrFrom4([4]byte{198, 18 + high, middle, low})
	v6 = netip.AddrFrom16([16]byte{0xfd, 0x73, 0x62, 0x78, 13: high, 14: middle, 15: low})
	return v4, v6
}

func (n *Names) assign(host netrules.Host) uint32 {
	n.mu.Lock()
	defer n.mu.Unlock()
	if index, ok := n.indexes[host]; ok {
		return index
	}
	if n.issued >= maxNames {
		oldest := (n.issued-maxNames)%addressSpace + 1
		delete(n.indexes, n.hosts[oldest])
		delete(n.hosts, oldest)
	}
	index := n.issued%addressSpace + 1
	n.issued++
	n.indexes[host] = index
	n.hosts[index] = host
	return index
}

// Hosts returns what the tool may have meant by an address: the name that it
// stands for, or else the names that /etc/hosts gives it and then itself.
func (n *Names) Hosts(addr netip.Addr) []netrules.Host {
	b := addr.As16()
	index := uint32(b[13]&1)<<16 | uint32(b[14])<<8 | uint32(b[15])
	n.mu.Lock()
	host, ok := n.hosts[index]
	n.mu.Unlock()
	if v4, v6 := synthetic(index); ok && (addr == v4 || addr == v6) {
		return []netrules.Host{host}
	}
	// A resolver that cannot dial reads only the hosts file. A real reverse
	// lookup would carry an address of the tool's choosing to the outside.
	local := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.ErrUnsupported
	}}
	names, _ := local.LookupAddr(context.Background(), addr.String())
	var hosts []netrules.Host
	for _, name := range names {
		if host, err := netrules.ParseHost(strings.TrimSuffix(name, ".")); err == nil {
			hosts = append(hosts, host)
		}
	}
	return append(hosts, netrules.HostOf(addr))
}

// IsResolver reports whether the host's configuration sends lookups there.
func (n *Names) IsResolver(to netip.AddrPort) bool {
	return to.Port() == 53 && (to.Addr().IsLoopback() || slices.Contains(n.host().servers, to.Addr()))
}

// Answer returns the reply to a DNS query, or nil if it is not one.
func (n *Names) Answer(query []byte) []byte {
	header, question, ok := parseQuery(query)
	if !ok {
		return nil
	}
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: header.ID, Response: true, Authoritative: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true},
		Questions: []dnsmessage.Question{question},
	}
	host, err := n.meant(nameIn(question))
	switch {
	case err != nil || question.Type == dnsmessage.TypePTR:
		reply.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA || question.Type == dnsmessage.TypeAAAA:
		v4 := netip.AddrFrom4([4]byte{127, 0, 0, 1})
		v6 := netip.IPv6Loopback()
		if name := host.String(); name != "localhost" && (!strings.HasSuffix(name, ".localhost") || n.rules.Load().Names(host)) {
			v4, v6 = synthetic(n.assign(host))
		}
		answer := dnsmessage.Resource{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: ttlSeconds},
			Body:   &dnsmessage.AResource{A: v4.As4()},
		}
		if question.Type == dnsmessage.TypeAAAA {
			answer.Body = &dnsmessage.AAAAResource{AAAA: v6.As16()}
		}
		reply.Answers = []dnsmessage.Resource{answer}
	}
	packed, _ := reply.Pack()
	return packed
}

func parseQuery(query []byte) (dnsmessage.Header, dnsmessage.Question, bool) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return header, dnsmessage.Question{}, false
	}
	question, err := parser.Question()
	return header, question, err == nil
}

func nameIn(question dnsmessage.Question) string {
	return strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
}

// meant undoes the resolver's search list. We answer every name, so the first
// guess, such as example.com.svc.cluster.local, would otherwise stick.
func (n *Names) meant(name string) (netrules.Host, error) {
	full, err := netrules.ParseHost(name)
	rules := n.rules.Load()
	for _, domain := range n.host().search {
		bare, found := strings.CutSuffix(name, "."+domain)
		short, err := netrules.ParseHost(bare)
		if !found || err != nil {
			continue
		}
		standsAlone := strings.Contains(bare, ".")
		if rules.Names(short) || (standsAlone && !rules.Names(full) && !rules.Denies(full)) {
			return short, nil
		}
	}
	return full, err
}

type resolverConfig struct {
	servers []netip.Addr
	search  []string
}

func readResolverConfig() resolverConfig {
	var config resolverConfig
	text, _ := os.ReadFile("/etc/resolv.conf") // absent: lookups go to loopback
	for line := range strings.Lines(strings.ToLower(string(text))) {
		words := strings.Fields(line)
		switch {
		case len(words) < 2:
		case words[0] == "nameserver":
			if addr, err := netip.ParseAddr(words[1]); err == nil {
				config.servers = append(config.servers, addr.Unmap().WithZone(""))
			}
		case words[0] == "search" || words[0] == "domain":
			for _, domain := range words[1:] {
				config.search = append(config.search, strings.TrimSuffix(domain, "."))
			}
		}
	}
	hostname, _ := os.Hostname()
	if _, domain, ok := strings.Cut(hostname, "."); ok {
		config.search = append(config.search, strings.ToLower(domain))
	}
	return config
}

// ServeLookups answers DNS over a TCP connection until it ends, and closes it.
func ServeLookups(conn net.Conn, answer func(query []byte) []byte) {
	defer conn.Close()
	const maxQueryBytes = 4096
	for {
		var length uint16
		if binary.Read(conn, binary.BigEndian, &length) != nil || length > maxQueryBytes {
			return
		}
		query := make([]byte, length)
		if _, err := io.ReadFull(conn, query); err != nil {
			return
		}
		reply := answer(query)
		if reply == nil {
			return
		}
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)); err != nil {
			return
		}
	}
}
