package advice

import (
	"os"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/records"
)

const (
	// commandSockets are globs for any one part of the path of a socket whose
	// server runs commands, signs with the user's keys, or types and sees the screen.
	commandSockets = `*docker* *containerd* *podman* crio* buildkit* lxd* incus* libvirt* snapd* systemd dbus* bus *_bus_socket
		ssh-* *agent* keyring* .X11-unix .ICE-unix wayland-* sway-ipc* i3 hypr tmux* screen* zellij* kitty* wezterm
		vscode-* nvim* emacs* *.qmp *monitor* supervisor* *fpm* uwsgi* tailscale* pulse pipewire*`
	// commandSocketVariables name such sockets of the caller's, wherever they are.
	commandSocketVariables = `SSH_AUTH_SOCK DOCKER_HOST CONTAINER_HOST DBUS_SESSION_BUS_ADDRESS TMUX NVIM SWAYSOCK
		VSCODE_IPC_HOOK_CLI KITTY_LISTEN_ON`
	// databaseSockets are the only ones offered from among the system's services.
	databaseSockets = `/run/postgresql/* /run/mysqld/* /run/mariadb/* /run/redis/* /run/valkey/* /run/memcached/*`
)

func (a *Adviser) adviseSocket(v records.Violation, lacks grant.Grant) Advice {
	if why := Unwritable(v.Target); why != "" {
		return withhold(v, "its path "+why)
	}
	if a.leadsOut(v.Target) {
		return withhold(v, "the program behind such a socket can run commands or use keys outside the sandbox")
	}
	return needingPerson(v, lacks, "The program behind a Unix socket acts outside the sandbox; see sockets.unix.")
}

func (a *Adviser) leadsOut(socket string) bool {
	if matchesAny(databaseSockets, socket) {
		return false
	}
	for name := range strings.SplitSeq(socket, "/") {
		if matchesAny(commandSockets, name) {
			return true
		}
	}
	for variable := range strings.FieldsSeq(commandSocketVariables) {
		if socketIn(os.Getenv(variable)) == socket {
			return true
		}
	}
	const write = true
	return a.places().known(socket, write) != "" || paths.Within(socket, fsrules.Resolve(os.Getenv("XDG_RUNTIME_DIR")))
}

// socketIn finds the path in a value such as "unix:///a" or "unix:path=/a,guid=1".
func socketIn(value string) string {
	_, rest, found := strings.Cut(value, "/")
	if !found {
		return ""
	}
	path, _, _ := strings.Cut(rest, ",")
	return fsrules.Resolve("/" + path)
}
