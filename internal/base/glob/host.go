package glob

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

const (
	maxNameBytes  = 253
	maxLabelBytes = 63
)

// CanonicalHost returns the one spelling in which a name or IP literal is
// compared. Policies and requests both pass through it, so that no second
// spelling of a host escapes a rule. A trailing dot is kept, as in OpenShell.
func CanonicalHost(text string) (string, error) {
	literal := text
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		literal = text[1 : len(text)-1]
	}
	if addr, err := netip.ParseAddr(literal); err == nil {
		if addr.Zone() != "" {
			return "", errors.New("an address may not have a zone")
		}
		return addr.Unmap().String(), nil
	}
	name := strings.TrimSuffix(text, ".")
	if len(name) > maxNameBytes {
		return "", fmt.Errorf("it is longer than %d bytes", maxNameBytes)
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelBytes {
			return "", fmt.Errorf("each label needs 1 to %d characters", maxLabelBytes)
		}
		for _, c := range label {
			if !isNameChar(c) {
				return "", fmt.Errorf("it contains %q", c)
			}
		}
	}
	// Resolvers disagree on whether 127.1 or 010.0.0.1 is an address, and which.
	if last := name[strings.LastIndexByte(name, '.')+1:]; strings.Trim(last, "0123456789") == "" {
		return "", errors.New("it ends in a number but is not an IP address")
	}
	return strings.ToLower(text), nil
}

func isNameChar(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_'
}

// CompileHost compiles a lower-case wildcard host.
func CompileHost(pattern string) (Pattern, error) {
	if len(pattern) > maxNameBytes {
		return Pattern{}, fmt.Errorf("it is longer than %d bytes", maxNameBytes)
	}
	for _, c := range pattern {
		if !isNameChar(c) && !strings.ContainsRune(special+".,!", c) {
			return Pattern{}, fmt.Errorf("it contains %q", c)
		}
	}
	labels := strings.Split(strings.TrimSuffix(pattern, "."), ".")
	if len(labels) < 3 {
		return Pattern{}, errors.New("a wildcard host needs at least three labels")
	}
	for i, label := range labels {
		switch {
		case label == "":
			return Pattern{}, errors.New("it has an empty label")
		case strings.Contains(label, "**") && (i > 0 || label != "**"):
			return Pattern{}, errors.New("** is allowed only as the whole first label")
		case i > 0 && label != "*" && strings.Contains(label, "*"):
			return Pattern{}, errors.New("after the first label, * must be a whole label")
		}
	}
	// Unlike a "**" within a path, a leading one here needs at least one label.
	if labels[0] == "**" {
		pattern = "*." + pattern
	}
	return Compile(pattern, '.')
}

// IsLocalHost reports whether a canonical host means the machine that sandboxd
// runs on: a loopback literal, localhost, or a container's name for its host.
func IsLocalHost(host string) bool {
	switch host {
	case "localhost", "host.openshell.internal", "host.docker.internal", "host.containers.internal", "::1":
		return true
	}
	if !strings.HasPrefix(host, "127.") {
		return false
	}
	_, err := netip.ParseAddr(host)
	return err == nil
}

// IsLocalhostAlias reports whether a canonical host is one of the interchangeable
// spellings of this machine. The rest of 127.0.0.0/8 is not: other servers listen there.
func IsLocalhostAlias(host string) bool {
	return IsLocalHost(host) && (host == "127.0.0.1" || !strings.HasPrefix(host, "127."))
}

// ControlPorts returns the ports that etcd and Kubernetes listen on, in order.
func ControlPorts() []uint16 { return []uint16{2379, 2380, 6443, 10250, 10255} }

// IsControlPort reports whether a port is one of ControlPorts.
func IsControlPort(port uint16) bool { return slices.Contains(ControlPorts(), port) }
