package sandbox

import (
	"fmt"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/javatrust"
)

// trustInApt points apt, which has no variable for certificates, at a bundle.
func (s *Sandbox) trustInApt(bundle string) error {
	var config strings.Builder
	if own := s.env["APT_CONFIG"]; own != "" {
		fmt.Fprintf(&config, "#include \"%s\";\n", own)
	}
	// apt reads /etc/apt after this file, but a setting for one program outranks those there.
	for _, scope := range [...]string{"", "Binary::https::"} {
		fmt.Fprintf(&config, "%sAcquire::https::CaInfo \"%s\";\n", scope, bundle)
	}
	if s.Plan.User.UID == 0 {
		// apt would download as _apt, and no tool can change its user.
		config.WriteString("APT::Sandbox::User \"root\";\n")
	}
	s.env["APT_CONFIG"] = s.dirs.Home + "/.sandboxd-apt.conf"
	return s.writeForTool(s.env["APT_CONFIG"], []byte(config.String()))
}

// trustInJava is for a sandbox whose reads the broker does not see. In any
// other, the broker adds the authority as Java opens its own trust store.
func (s *Sandbox) trustInJava(certificates []byte) error {
	if !s.files.KernelReads() {
		return nil
	}
	store := s.dirs.Home + "/.sandboxd-java.jks"
	option := `-Djavax.net.ssl.trustStore="` + store + `"`
	s.env["JAVA_TOOL_OPTIONS"] = strings.TrimSpace(option + " " + s.env["JAVA_TOOL_OPTIONS"])
	return s.writeForTool(store, javatrust.New(certificates))
}
