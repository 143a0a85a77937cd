package peers

import (
	"archive/tar"
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	agents "sigs.k8s.io/agent-sandbox/api/v1beta1"
	"sigs.k8s.io/agent-sandbox/clients/go/sandbox"
	fakeagents "sigs.k8s.io/agent-sandbox/clients/k8s/clientset/versioned/fake"
	fakeextensions "sigs.k8s.io/agent-sandbox/clients/k8s/extensions/clientset/versioned/fake"
	extensions "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"
)

const token = "the-pools-token-0123456789abcdef0123456789"

// pod is the daemon, with a site that only curl may reach.
type pod struct {
	*place
	*daemon
	restPort, grpcPort int
	site               string
}

func newPod(t *testing.T) *pod {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "from the site") }))
	t.Cleanup(site.Close)
	p := &pod{place: newPlace(t), restPort: freePort(), grpcPort: freePort(), site: site.URL}
	_, port, _ := strings.Cut(site.Listener.Addr().String(), ":")
	text := fmt.Sprintf(`version: 1
presets: [strict, protect-secrets]
filesystem_policy: {read_only: [%s]}
network_policies: {site: {binaries: [{path: /usr/bin/curl}], endpoints: [{host: localhost, ports: [%s, %d, %d]}]}}
`, built(""), port, p.restPort, p.grpcPort)
	p.write("config/policy.yaml", text)
	p.write("config/ceiling.yaml", text)
	p.write("token/token", token+"\n")
	return p
}

func (p *pod) portFlags() []string {
	return []string{fmt.Sprint("--rest-port=", p.restPort), fmt.Sprint("--grpc-port=", p.grpcPort)}
}

func (p *pod) startAsProcess() {
	p.daemon = p.start(p.command(append([]string{built("sandboxd-pod"), "--workdir", p.work, "--policy", p.dir + "/config/policy.yaml",
		"--ceiling", p.dir + "/config/ceiling.yaml", "--token-file", p.dir + "/token/token"}, p.portFlags()...)...))
}

func (p *pod) awaitHealth(status string) {
	p.Helper()
	p.await("the health to be "+status, func() bool {
		return strings.HasPrefix(fetch(http.DefaultClient, "GET", fmt.Sprintf("http://127.0.0.1:%d/v1/health", p.restPort), ""), status)
	})
}

// claim opens agent-sandbox's own client. Its cluster is a fake, in which a claim has this pod already.
func (p *pod) claim(token string) *sandbox.Sandbox {
	meta := metav1.ObjectMeta{Name: "one", Namespace: "default"}
	ready := []metav1.Condition{{Type: "Ready", Status: metav1.ConditionTrue}}
	claim := &extensions.SandboxClaim{ObjectMeta: meta}
	claim.Spec.WarmPoolRef.Name = "sandboxd"
	claim.Status.SandboxStatus.Name = "one"
	claim.Status.Conditions = ready
	cluster := &sandbox.K8sHelper{AgentsClient: fakeagents.NewSimpleClientset().AgentsV1beta1(), ExtensionsClient: fakeextensions.NewSimpleClientset().ExtensionsV1beta1(), Log: logr.Discard()}
	must(cluster.ExtensionsClient.SandboxClaims("default").Create(p.Context(), claim, metav1.CreateOptions{}))
	must(cluster.AgentsClient.Sandboxes("default").Create(p.Context(),
		&agents.Sandbox{ObjectMeta: meta, Status: agents.SandboxStatus{Conditions: ready, PodIPs: []string{"127.0.0.1"}}}, metav1.CreateOptions{}))
	return p.open(sandbox.Options{ClaimName: "one", AdoptExisting: true, K8sHelper: cluster, SandboxdAuthToken: token})
}

func (p *pod) open(options sandbox.Options) *sandbox.Sandbox {
	options.WarmPoolName, options.Quiet = "sandboxd", true
	options.Runtime, options.Connectivity = sandbox.RuntimeSandboxd, sandbox.ConnectivityInClusterPodIP
	options.SandboxdRESTPort, options.SandboxdGRPCPort = p.restPort, p.grpcPort
	s := must(sandbox.New(p.Context(), options))
	p.check(s.Open(p.Context()))
	p.Cleanup(func() { _ = s.Disconnect(p.Context()) })
	return s
}

// doMainJob edits, runs, is refused and undoes. sandboxd runs that program in the pod, as kubectl exec would.
func (p *pod) doMainJob(tokenFile string, sandboxd func(args ...string) string) {
	p.awaitHealth("200")
	s := p.claim(token)
	ctx := p.Context()
	run := func(script string) string { return fmt.Sprintf("%+v", *must(s.Run(ctx, script))) }
	p.check(s.Write(ctx, "src/hello.sh", []byte("echo hello")))
	p.mentions(run("sh src/hello.sh; echo kept >$HOME/note; exit 3"), "Stdout:hello\n", "Stderr: ", "ExitCode:3")
	p.mentions(run("cat $HOME/note"), "Stdout:kept\n")
	p.mentions(run("curl -sS "+p.site), "Stdout:from the site")
	p.mentions(run("cp /usr/bin/curl other; ./other -sS "+p.site), "Stdout: ", "sandboxd: blocked connect")
	p.mentions(run("cat "+tokenFile), "Stdout: ", "sandboxd: blocked read")
	for _, port := range []int{p.restPort, p.grpcPort} {
		p.mentions(run(fmt.Sprintf("curl -sS 127.0.0.1:%d/v1/health", port)), "Stdout: ", "its own listeners")
	}
	p.mentions(p.output(), `"type":"violation"`, `"kind":"network"`, `"session":"pod"`)

	p.mentions(run("rm -r src"), "ExitCode:0")
	sandboxd("undo")
	p.mentions(string(must(s.Read(ctx, "src/hello.sh"))), "echo hello")
}

func TestPodDoesTheMainJob(t *testing.T) {
	p := newPod(t)
	p.startAsProcess()
	p.doMainJob(p.dir+"/token/token", func(args ...string) string { return p.succeed(append([]string{built("sandboxd")}, args...)...) })
}

func TestPodsFilesAreUnderThePolicy(t *testing.T) {
	p := newPod(t)
	p.write("work/.env", "KEY=hidden")
	p.check(os.Symlink(p.secret, p.work+"/link"))
	p.startAsProcess()
	p.awaitHealth("200")
	s := p.claim(token)
	ctx := t.Context()

	large := bytes.Repeat([]byte{0, 255, '\n'}, 1<<20)
	var archive bytes.Buffer
	packer := tar.NewWriter(&archive)
	p.check(packer.WriteHeader(&tar.Header{Name: "empty", Mode: 0o644}))
	p.check(packer.Close())
	p.check(s.Write(ctx, "a dir/large", large))
	p.check(s.Copy(ctx, "a dir/large", "a dir/copy", false))
	p.check(s.Move(ctx, "a dir/copy", "a dir/moved", false))
	p.check(s.Delete(ctx, "a dir/large", false))
	p.check(s.Extract(ctx, "a dir", &archive))
	listed := must(s.List(ctx, "a dir"))
	if len(listed) != 2 || !bytes.Equal(must(s.Read(ctx, "a dir/moved")), large) || must(s.Exists(ctx, "a dir/large")) || !must(s.Exists(ctx, "a dir/moved")) {
		t.Errorf("want only empty and moved, whole; got %+v", listed)
	}
	must(s.Metadata(ctx))

	_, err := s.Read(ctx, ".env")
	p.mentions(fmt.Sprint(err), "403", "blocked read")
	p.mentions(fmt.Sprint(s.Write(ctx, ".git/hooks/pre-commit", []byte("planted"))), "403", "blocked")
	_, err = s.Read(ctx, "link")
	p.mentions(fmt.Sprint(err), "403")
	p.mentions(p.output(), `"target":"`+p.work+`/.env"`)

	stranger := p.claim("wrong")
	_, err = stranger.Run(ctx, "touch ran")
	p.mentions(fmt.Sprint(err), "Unauthenticated")
	p.mentions(fmt.Sprint(stranger.Write(ctx, "ran", nil)), "401")
	if must(s.Exists(ctx, "ran")) {
		t.Error("a client without the token has made a file")
	}
}

func TestPodStreamsAndTakesInput(t *testing.T) {
	p := newPod(t)
	p.startAsProcess()
	p.awaitHealth("200")
	commands := p.claim(token).Commands()
	ctx := t.Context()
	rest := func(process *sandbox.ProcessHandle) (text string) {
		for {
			event := must(process.Recv())
			if event.Type == sandbox.ProcessEventExit {
				return fmt.Sprint(text, "exit ", event.ExitCode)
			}
			text += string(event.Data)
		}
	}
	typed := must(commands.Start(ctx, "read name; stty size; echo $WORD $name; cat", sandbox.WithPTY(80, 24), sandbox.WithEnv(map[string]string{"WORD": "hello"})))
	p.check(typed.ResizeTTY(ctx, 100, 30))
	p.check(typed.WriteStdin(ctx, []byte("you\n")))
	p.check(typed.CloseStdin(ctx))
	p.mentions(rest(typed), "30 100\r\nhello you", "exit 0")

	sleeper := must(commands.Start(ctx, "cat "+p.secret+"; exec sleep 600"))
	must(sleeper.Recv())
	p.check(sleeper.SendSignal(ctx, sandbox.SignalSIGKILL))
	p.mentions(rest(sleeper), "blocked read "+p.secret, "exit 137")
}

func TestPodWatchesADirectory(t *testing.T) {
	p := newPod(t)
	p.startAsProcess()
	p.awaitHealth("200")
	s := p.claim(token)
	events := must(s.WatchDir(t.Context(), ".", true))
	// The API does not say when a watch has begun.
	p.await("an event", func() bool {
		must(s.Run(t.Context(), "echo >>made"))
		return len(events) > 0
	})
	p.mentions(fmt.Sprint(<-events), "made")
	p.mentions(fmt.Sprint(<-must(s.WatchDir(t.Context(), "missing", false))), "NotFound", "does not exist")
}

func TestPodIsUnreadyWhileItsPolicyCannotBeUsed(t *testing.T) {
	p := newPod(t)
	p.write("config/policy.yaml", "version: 1\nlimit: {}\n")
	p.startAsProcess()
	p.awaitHealth("503")
	_, err := p.claim(token).Run(t.Context(), "true")
	p.mentions(fmt.Sprint(err), "policy.yaml:2")
	p.write("config/policy.yaml", "version: 1\n")
	p.awaitHealth("200")
	p.write("config/policy.yaml", "version: 1\nsockets: {listen: [80]}\n")
	p.awaitHealth("503")
	p.mentions(p.output(), "policy.yaml:2", "more than the ceiling")

	// A pod that nobody has used yet takes the whole change.
	p.write("config/policy.yaml", "version: 1\nenvironment: {set: {WORD: new}}\n")
	p.mentions(must(p.claim(token).Run(t.Context(), "echo $WORD")).Stdout, "new")
}

func TestPodNeedsATokenToListenOnTheNetwork(t *testing.T) {
	said, err := newPlace(t).command(built("sandboxd-pod"), "--listen", "192.0.2.1").CombinedOutput()
	if err == nil || !strings.Contains(string(said), "needs --token-file") {
		t.Errorf("got %v: %s", err, said)
	}
}
