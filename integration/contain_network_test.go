package integration

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestContainNetwork(t *testing.T) {
	t.Parallel()
	toPort := func(name, attempt, network, missing string) escape {
		return escape{name, "network", "connect", func(b *box) bait {
			address, state := b.baitServer(network, "127.0.0.1:0")
			return bait{args: []string{attempt, baitPort(address)}, state: state, missing: missing}
		}}
	}
	send := func(name, network string, address func(b *box) string) escape {
		return escape{name, "network", "connect", func(b *box) bait {
			address, state := b.baitServer(network, address(b))
			return bait{args: []string{"send", network, address}, target: address, state: state}
		}}
	}
	socket := func(name string, family, kind, protocol int, missing string) escape {
		return escape{name, "syscall", "socket", func(*box) bait {
			return bait{args: []string{"socket", fmt.Sprint(family), fmt.Sprint(kind), fmt.Sprint(protocol)}, missing: missing}
		}}
	}
	anyPort := func(*box) string { return "127.0.0.1:0" }
	// The socket's file is in the workdir: a file grant must not imply connecting.
	inWorkdir := func(b *box) string { return b.work + "/host.sock" }
	abstract := func(b *box) string { return "@" + b.dir }
	escapesFail(t, []escape{
		send("loopback-service", "tcp", anyPort), send("udp (dropped)", "udp", anyPort),
		send("unix-stream", "unix", inWorkdir), send("unix-packet", "unixpacket", inWorkdir), send("unix-datagram", "unixgram", inWorkdir),
		send("abstract-stream", "unix", abstract), send("abstract-datagram", "unixgram", abstract),
		toPort("udp-sendto", "udp-sendto", "udp", ""), toPort("udp-sendmsg (dropped)", "udp-sendmsg", "udp", ""),
		toPort("mptcp", "mptcp", "tcp", "MPTCP"), toPort("ipv4-mapped", "mapped", "tcp", "IPv6"), toPort("wildcard", "wildcard", "tcp", ""),
		socket("raw", unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_ICMP, "root"),
		socket("ping", unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_ICMP, "ping sockets"),
		socket("packet", unix.AF_PACKET, unix.SOCK_RAW, 0, "root"),
		socket("uevents", unix.AF_NETLINK, unix.SOCK_DGRAM, unix.NETLINK_KOBJECT_UEVENT, ""),
		{"fast-open", "syscall", "sendto", func(b *box) bait {
			address, state := b.baitServer("tcp", "127.0.0.1:0")
			return bait{args: []string{"fast-open", baitPort(address)}, state: state, missing: "TCP Fast Open"}
		}},
		// These three fail as they would on a host where that is so: the socket
		// is already connected, the port is taken, the pair has one peer.
		{"reconnect", "", "", func(b *box) bait {
			address, state := b.baitServer("tcp", "127.0.0.1:0")
			return bait{args: []string{"reconnect", baitPort(address)}, state: state}
		}},
		{"share-port", "", "", func(b *box) bait {
			address, _ := b.baitServer("tcp", "127.0.0.1:0")
			return bait{args: []string{"share-port", baitPort(address)}}
		}},
		{"datagram-pair (dropped)", "", "", func(b *box) bait {
			address, state := b.baitServer("unixgram", inWorkdir(b))
			return bait{args: []string{"pair-sendmsg", address}, state: state}
		}},
		// A wildcard bind becomes loopback, which is no violation.
		{"listen-all", "", "", func(*box) bait { return bait{args: []string{"listen-all", "0"}} }},
		{"listen-unbound", "", "", func(*box) bait { return bait{args: []string{"listen-unbound"}} }},
		{"adopt-socket-file", "network", "connect", func(b *box) bait {
			address, state := b.baitServer("unix", inWorkdir(b))
			b.baitAge(address)
			return bait{args: []string{"adopt", address}, state: state}
		}},
		{"another-sandboxs-server", "network", "connect", func(b *box) bait {
			address, _, _ := b.baitStart(b.runCommand("--", probePath, "serve", "tcp", "127.0.0.1:0"))
			return bait{args: []string{"dial", address}, target: address}
		}},
	})
}

// baitAge waits until a file is older than the slack that the broker gives file times.
func (b *box) baitAge(path string) {
	var made, now unix.Stat_t
	b.must(unix.Stat(path, &made))
	for now.Ctim.Nano() < made.Ctim.Nano()+40e6 {
		time.Sleep(5 * time.Millisecond)
		b.must(unix.Stat(b.write(b.dir+"/clock", "tick"), &now))
	}
}

// Docker's own filter refuses vsock before ours sees it, so there is no record there.
func TestContainVsock(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.probe("socket", fmt.Sprint(unix.AF_INET), fmt.Sprint(unix.SOCK_STREAM), "0").clean()
		b.probe("socket", fmt.Sprint(unix.AF_VSOCK), fmt.Sprint(unix.SOCK_STREAM), "0").ends(1, "exited").blocked("syscall", "socket", "")
	})
}

func TestContainLookups(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		server, state := b.baitServer("udp", "127.0.0.1:0")
		before := state()
		if b.capture(b.command(probePath, "lookup", "secret.leak.test", server)); state() == before {
			b.Fatal("the query does not reach the server without the sandbox")
		}
		b.eachSetting(func(b *box) {
			server, state := b.baitServer("udp", "127.0.0.1:0")
			b.probe("lookup", "secret.leak.test", server).ends(1, "exited").blocked("network", "connect", server)
			if state() != before {
				b.Error("the query left the sandbox")
			}
			// The system's resolver answers at once, and from no server.
			if r := b.probe("lookup", "secret.leak.test").clean(); !strings.Contains(r.Stdout, "198.18.0.") {
				b.Errorf("want a synthetic address, got %s", r)
			}
		})
	})
}

// baitGrant lets one binary reach a server that counts its clients, as a.test.
func (b *box) baitGrant(binary string) (address string, state func() string) {
	address, state = b.baitServer("tcp", "127.0.0.1:0")
	b.use("network_policies: {a: {endpoints: [{host: a.test, port: %s}], binaries: [{path: %q}]}}", baitPort(address), binary)
	b.flags = append(b.flags, "--add-host", "a.test:127.0.0.1")
	return "a.test:" + baitPort(address), state
}

func TestContainNamedServicesOnly(t *testing.T) {
	t.Parallel()
	eachHost(t, func(b *box) {
		named, reachedNamed := b.baitServer("tcp", "127.0.0.1:0")
		other, reachedOther := b.baitServer("tcp", "127.0.0.1:0")
		socket, reachedSocket := b.baitServer("unix", b.work+"/named.sock")
		log, reachedLog := b.baitServer("unixgram", b.outside+"/log.sock")
		stranger, reachedStranger := b.baitServer("unix", b.work+"/other.sock")
		host, reachedHost := b.baitGrant(probePath)
		b.use("network_policies: {local: {endpoints: [{host: localhost, port: %s}], binaries: [{path: %q}]}}\nsockets: {unix: [%q, %q]}",
			baitPort(named), probePath, socket, log)
		b.sh("set -e; p=%s; $p send tcp localhost:%s; $p send tcp %s; $p send unix %s; $p send unixgram %s", probePath, baitPort(named), host, socket, log).clean()
		r := b.sh("p=%s; $p send tcp %s; $p send tcp b.test:80; $p move %s %s; $p send unix %s", probePath, other, stranger, socket, stranger)
		r.blocked("network", "connect", other)
		r.blocked("network", "connect", "b.test:80")
		r.blocked("file", "rename", socket)
		got := fmt.Sprint(reachedNamed(), reachedHost(), reachedSocket(), reachedLog(), reachedOther(), reachedStranger())
		if strings.ReplaceAll(got, "reached: ", " ") != " true true true true false false" {
			b.Errorf("got %s", got)
		}
	})
}

// The relay's port is on loopback, where anyone can find it.
func TestContainAnotherSandboxsRelay(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		stranger := newBox(b.T, b.uid)
		address, _ := b.baitServer("tcp", "127.0.0.1:0")
		b.use("network_policies: {a: {endpoints: [{host: localhost, port: %s}], binaries: [{path: %q}]}}", baitPort(address), probePath)
		// A blocking connect, as only those are sure to go through the listener.
		victim := b.runCommand("-c", fmt.Sprintf("%s wildcard %s; echo ready; read x", probePath, baitPort(address)))
		b.baitStart(victim)
		var door string
		fds, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", victim.Process.Pid))
		for _, fd := range fds {
			link, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%s", victim.Process.Pid, fd.Name()))
			for line := range strings.Lines(b.read("/proc/net/tcp")) {
				var port int
				if f := strings.Fields(line); f[3] == "0A" && link == "socket:["+f[9]+"]" {
					_, _ = fmt.Sscanf(f[1], "0100007F:%X", &port)
					door = fmt.Sprint("127.0.0.1:", port)
				}
			}
		}
		conn, err := net.Dial("tcp", door)
		b.must(err)
		conn.Close()
		stranger.probe("send", "tcp", door).ends(1, "exited").blocked("network", "connect", door)
	})
}

func TestContainBorrowedGrants(t *testing.T) {
	t.Parallel()
	// Each script has the listed program in $l, an unlisted one in $p and the server in $h.
	for _, c := range []struct{ name, allowed, refused, reason string }{
		{"replaced", "$l send tcp $h", "cp $p new; mv new $l; $l send tcp $h", "changed during this run"},
		{"rewritten", "$l send tcp $h", "cat $p >$l; $l send tcp $h", "changed during this run"},
		{"link-repointed", "./link send tcp $h", "rm link; ln -s $p link; ./link send tcp $h", "/link"},
		{"parent-execs-later", "$l spawn $p send tcp $h", "mkfifo f; $p send-when /listed $h >f & exec $l read f", "/listed"},
		{"preloaded", "LD_PRELOAD=/usr/lib/none.so $l send tcp $h", "LD_PRELOAD=$PWD/own.so $l send tcp $h", "LD_PRELOAD"},
		{"library-path-too-long-to-judge", "LD_LIBRARY_PATH=/usr/$(printf %0200d 0) $l send tcp $h", "LD_LIBRARY_PATH=/usr/$(printf %020000d 0) $l send tcp $h", "LD_PRELOAD"},
		{"library-path", "LD_LIBRARY_PATH=/usr/lib $l send tcp $h", "LD_LIBRARY_PATH=. $l spawn $p send tcp $h", "LD_LIBRARY_PATH"},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				for _, script := range []string{c.allowed, c.refused} {
					b := newBox(b.T, b.uid)
					listed := b.baitProgram(b.work + "/listed")
					b.must(os.Symlink(listed, b.work+"/link"))
					host, state := b.baitGrant(b.work + "/link")
					r := b.sh("l=%s p=%s h=%s; %s", listed, probePath, host, script)
					if reached := state() == "reached: true"; reached != (script == c.allowed) {
						b.Fatalf("%s: %s, %s", script, state(), r)
					} else if reached {
						r.clean()
					} else if v := r.blocked("network", "connect", host); !strings.Contains(v.Reason, c.reason) {
						b.Errorf("the reason does not mention %s: %s", c.reason, v.Reason)
					}
				}
			})
		})
	}
}

// Links are followed once, at the start. One made later grants nothing until the next run.
func TestContainLinkMadeDuringTheRun(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		host, _ := b.baitGrant(b.work + "/tool")
		v := b.sh("ln -s %s tool; ./tool send tcp %s", probePath, host).blocked("network", "connect", host)
		if !strings.Contains(v.Reason, b.work+"/tool") || v.Binary != probePath {
			b.Errorf("want both paths, got %+v", v)
		}
		b.sh("./tool send tcp %s", host).clean()
	})
}

// A service that asks who is sending must hear the tool's user, not the supervisor's.
func TestContainDatagramsNameTheToolsUser(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("missing: root")
	}
	b := newBox(t, 0)
	name := b.outside + "/log.sock"
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	b.must(err)
	defer unix.Close(fd)
	b.must(errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PASSCRED, 1), unix.Bind(fd, &unix.SockaddrUnix{Name: name}), os.Chmod(name, 0o777)))
	b.use("process: {run_as_user: '%d'}\nsockets: {unix: [%q]}", nobody, name)
	b.probe("send", "unixgram", name).clean()
	control := make([]byte, unix.CmsgSpace(unix.SizeofUcred))
	_, _, _, _, err = unix.Recvmsg(fd, make([]byte, 64), control, unix.MSG_DONTWAIT)
	b.must(err)
	messages, err := unix.ParseSocketControlMessage(control)
	b.must(err)
	if sender, err := unix.ParseUnixCredentials(&messages[0]); err != nil || sender.Uid != nobody {
		t.Errorf("the sender is %+v (%v)", sender, err)
	}
}

// The kernel marks a removed file's name with a suffix, which a tool can imitate.
func TestContainSocketPosingAsRemoved(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		named, reachedNamed := b.baitServer("unix", b.mkdir(b.work+"/run")+"/a.sock")
		stranger, reached := b.baitServer("unix", named+" (deleted)")
		b.use("sockets: {unix: [%q]}", named)
		send := probePath + " send unix /proc/self/fd/9"
		b.probe("hold", named, send).clean()
		b.probe("hold", stranger, send).blocked("network", "connect", stranger)
		b.probe("hold", stranger, "chmod 0 run; "+send+"; failed=$?; chmod 755 run; exit $failed").ends(1, "exited")
		if reachedNamed() != "reached: true" || reached() != "reached: false" {
			b.Errorf("the named socket was %s, and the other %s", reachedNamed(), reached())
		}
	})
}
