// Command sandboxd-pod is the daemon inside a pod of kubernetes-sigs/agent-sandbox. It speaks
// that project's runtime API, and carries out each command and each file operation in one
// session, under the pod's policy. docs/kubernetes.md describes it.
//
// The flags and the policy are trusted. A client is trusted as far as a tool is.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"golang.org/x/net/netutil"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	upstream "sigs.k8s.io/agent-sandbox/packages/sandboxd/pkg/server"
	processv1 "sigs.k8s.io/agent-sandbox/packages/sandboxd/spec/process/v1"
	watcherv1 "sigs.k8s.io/agent-sandbox/packages/sandboxd/spec/watcher/v1"

	"github.com/sandboxd/sandboxd/internal/events/recordfile"
	"github.com/sandboxd/sandboxd/internal/sandbox/control"
	"github.com/sandboxd/sandboxd/launcher"
)

// maxConnections, on each port, leaves the session its descriptors whoever connects.
const maxConnections = 256

type options struct {
	policies, ceilings          []string
	workdir, tokenFile, records string
	address                     netip.Addr
	restPort, grpcPort          uint16
}

func main() {
	launcher.Init()
	log.SetFlags(0)
	log.SetPrefix("sandboxd-pod: ")
	var err error
	switch isHelper := len(os.Args) == 3; {
	case isHelper && os.Args[1] == filesCommand:
		err = answerFileRequest(os.Args[2])
	case isHelper && os.Args[1] == watchCommand:
		watchAndExit(os.Args[2])
	default:
		err = serve(parseFlags())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func parseFlags() (o options) {
	pflag.StringArrayVar(&o.policies, "policy", nil, "a policy `file` or a preset's name; repeatable (default strict)")
	pflag.StringArrayVar(&o.ceilings, "ceiling", nil, "a ceiling's `file`, besides /etc/sandboxd/ceiling.yaml; repeatable")
	pflag.StringVar(&o.workdir, "workdir", "/workspace", "the `directory` that commands start in, and that file requests keep to")
	pflag.StringVar(&o.records, "records", "/dev/stdout", "append records to this `file`")
	pflag.StringVar(&o.tokenFile, "token-file", "", "a `file` with the bearer token that clients must send")
	pflag.TextVar(&o.address, "listen", netip.AddrFrom4([4]byte{127, 0, 0, 1}), "listen on this `address`; any but loopback needs --token-file")
	pflag.Uint16Var(&o.restPort, "rest-port", 8080, "the port for files and health")
	pflag.Uint16Var(&o.grpcPort, "grpc-port", 9090, "the port for commands")
	pflag.Parse()
	if pflag.NArg() > 0 {
		log.Fatalf("unexpected argument %.80q", pflag.Arg(0))
	}
	return o
}

// readToken returns the token's SHA-256, or nil if none is needed.
func (o options) readToken() ([]byte, error) {
	switch {
	case o.tokenFile != "":
		return upstream.LoadAuthTokenFile(o.tokenFile)
	case !o.address.IsLoopback():
		// Any other pod's tool could come in, and this pod's own by way of a Service.
		return nil, errors.New("listening on the network needs --token-file")
	}
	return nil, nil
}

func serve(o options) error {
	token, err := o.readToken()
	if err != nil {
		return err
	}
	records, err := recordfile.Open(o.records)
	if err != nil {
		return err
	}
	var listeners [2]net.Listener
	for i, port := range [...]uint16{o.restPort, o.grpcPort} {
		listener, mark, err := control.ListenPort(netip.AddrPortFrom(o.address, port))
		if err != nil {
			return fmt.Errorf("listen on port %d: %w", port, err)
		}
		defer mark.Close()
		listeners[i] = netutil.LimitListener(listener, maxConnections)
	}
	theirs, err := upstream.New(upstream.Options{RootDir: o.workdir, MetadataEnvPrefix: metadataPrefix, AuthTokenSHA256: token, Log: logr.Discard()})
	if err != nil {
		return err
	}
	s := &session{options: o, records: records}
	defer s.close()
	_ = s.check() // it says what is wrong, and the pod stays unready until that is mended

	// Only their check of the token is taken. Their process service would run commands unconfined.
	const maxStreams = 256
	commands := grpc.NewServer(append(theirs.GRPCServerOptions(), grpc.MaxConcurrentStreams(maxStreams))...)
	processes := &processService{session: s}
	processv1.RegisterProcessServiceServer(commands, processes)
	watcherv1.RegisterFileWatcherServiceServer(commands, watchService{commands: processes})
	web := &http.Server{Handler: restHandler(s, token), ReadHeaderTimeout: 30 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10}

	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT)
	defer stop()
	failed := make(chan error, 2)
	go func() { failed <- web.Serve(listeners[0]) }()
	go func() { failed <- commands.Serve(listeners[1]) }()
	log.Printf("listening on %s for files and on %s for commands", listeners[0].Addr(), listeners[1].Addr())
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	const drain = 10 * time.Second
	draining, cancel := context.WithTimeout(context.Background(), drain)
	defer cancel()
	context.AfterFunc(draining, commands.Stop)
	_ = web.Shutdown(draining) // what is left ends with the session
	commands.GracefulStop()
	return err
}
