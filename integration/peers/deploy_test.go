//go:build deploy

package peers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/agent-sandbox/clients/go/sandbox"
)

func TestDeployImageDoesTheMainJobWithoutPrivilege(t *testing.T) {
	p := newPod(t)
	// A short path, as podman's sockets go beneath it.
	podman := []string{p.need("podman"), "--root", p.dir + "/images", "--runroot", p.dir + "/run", "--tmpdir", p.dir + "/tmp",
		"--storage-driver=vfs", "--cgroup-manager=cgroupfs", "--events-backend=none", "--runtime=runc"}
	do := func(args ...string) string { return p.succeed(slices.Concat(podman, args)...) }
	p.succeed("sh", "-ec", `mkdir -p ../base/etc; cd ../base
		programs="/bin/sh /usr/bin/curl /usr/bin/cat /usr/bin/cp /usr/bin/rm /usr/bin/grep"
		cp -L --parents $programs $(ldd $programs | grep -o '/[^ ]*\.so[^ ]*' | sort -u) .
		tar -cf ../base.tar .; cd ..; mkdir -m 777 state scratch; chmod 777 work`)
	do("import", p.dir+"/base.tar", "localhost/base")
	do("build", "--pull=never", "-f", must(filepath.Abs("../../deploy/Containerfile")), "--build-arg", "BASE=localhost/base", "-t", "localhost/pod", built(""))

	// As deploy/template.yaml has it, but on loopback. The limits are lower than podman's, which it may not be able to raise to.
	p.daemon = p.start(p.command(slices.Concat(podman, []string{"run", "--rm", "--name=pod", "--network=host", "--ulimit=nofile=4096", "--ulimit=nproc=4096",
		"--cap-drop=all", "--security-opt=no-new-privileges", "--read-only", "--read-only-tmpfs=false",
		"-v", p.dir + "/config:/etc/sandboxd:ro", "-v", p.dir + "/token:/run/sandboxd:ro", "-v", p.work + ":/workspace", "-v", p.dir + "/state:/var/tmp", "-v", p.dir + "/scratch:/tmp",
		"localhost/pod", "--policy=/etc/sandboxd/policy.yaml", "--token-file=/run/sandboxd/token"}, p.portFlags())...))
	p.doMainJob("/run/sandboxd/token", func(args ...string) string { return do(append([]string{"exec", "pod", "sandboxd"}, args...)...) })
	p.mentions(do("exec", "pod", "cat", "/proc/1/status"), "Uid:\t1000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")
	p.mentions(do("exec", "pod", "grep", " / ", "/proc/mounts"), " ro,")
}

// startAPIServer returns kubectl's words for a real API server, with no node.
func (p *place) startAPIServer() []string {
	client, peer, port := fmt.Sprint("http://127.0.0.1:", freePort()), fmt.Sprint("http://127.0.0.1:", freePort()), freePort()
	p.start(p.command(p.need("etcd"), "--data-dir", p.dir+"/etcd", "--listen-client-urls", client, "--advertise-client-urls", client,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))
	key := p.write("key.pem", p.succeed(p.need("openssl"), "genrsa", "2048"))
	p.start(p.command(p.need("kube-apiserver"), "--etcd-servers", client, "--cert-dir", p.dir+"/certs", "--bind-address=127.0.0.1", "--advertise-address=192.0.2.1",
		"--endpoint-reconciler-type=none", fmt.Sprint("--secure-port=", port), "--service-cluster-ip-range=198.51.100.0/24",
		"--token-auth-file", p.write("tokens.csv", "admin,admin,admin,system:masters\n"), "--authorization-mode=RBAC", "--disable-admission-plugins=ServiceAccount",
		"--service-account-issuer=test", "--service-account-key-file", key, "--service-account-signing-key-file", key))
	kubectl := []string{p.need("kubectl"), fmt.Sprint("--server=https://127.0.0.1:", port), "--insecure-skip-tls-verify", "--token=admin", "--namespace=agents"}
	p.await("the API server", func() bool { return p.command(append(kubectl, "get", "--raw=/readyz")...).Run() == nil })
	return slices.Clip(kubectl)
}

func TestDeployManifestsLeadToAClaim(t *testing.T) {
	p := newPod(t)
	deploy := must(filepath.Abs("../../deploy"))
	p.mentions(p.succeed(built("sandboxd"), "policy", "validate", "--ceiling", deploy+"/ceiling.yaml", deploy+"/policy.yaml"), "valid")

	kubectl := p.startAPIServer()
	do := func(args ...string) string { return p.succeed(append(kubectl, args...)...) }
	project := must(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/agent-sandbox").Output())
	do("apply", "--server-side", "-f", strings.TrimSpace(string(project))+"/k8s/crds")
	do("wait", "--for=condition=Established", "crd", "--all")
	p.mentions(do("apply", "--validate=strict", "-k", deploy), "configmap/sandboxd created", "sandboxtemplate", "sandboxwarmpool")
	p.mentions(do("get", "configmap/sandboxd", "-o", "jsonpath={.data}"), "ceiling.yaml", "policy.yaml")

	// The standard is enforced on pods, so one is made from the template as the server has stored it.
	pod := `{"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "pod-"}, "spec": ` + do("get", "sandboxtemplate/sandboxd", "-o", "jsonpath={.spec.podTemplate.spec}") + "}"
	p.mentions(do("create", "--dry-run=server", "-f", p.write("pod.json", pod)), "created")
	loose := p.write("loose.json", strings.Replace(pod, `"allowPrivilegeEscalation":false`, `"allowPrivilegeEscalation":true`, 1))
	said, _ := p.command(append(kubectl, "create", "-f", loose)...).CombinedOutput()
	p.mentions(string(said), `violates PodSecurity "restricted`)

	config := p.startController(kubectl)
	var pods []string
	p.await("the warm pool's pods", func() bool {
		pods = strings.Fields(do("get", "pods", "-o", "name"))
		return len(pods) == 2
	})
	// There is no kubelet, so the test starts the daemon and reports the pods ready.
	p.startAsProcess()
	p.awaitHealth("200")
	for _, name := range pods {
		do("patch", name, "--subresource=status", "-p",
			`{"status": {"phase": "Running", "podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}], "conditions": [{"type": "Ready", "status": "True"}]}}`)
	}
	p.await("the pool to be ready", func() bool {
		return do("get", "sandboxwarmpool/sandboxd", "-o", "jsonpath={.status.readyReplicas}") == "2"
	})
	claimed := p.open(sandbox.Options{Namespace: "agents", RestConfig: config, SandboxdAuthToken: token})
	p.mentions(strings.Join(pods, " "), "pod/"+claimed.PodName())
	p.mentions(fmt.Sprint(*must(claimed.Run(t.Context(), "echo hello; cat "+p.secret))), "hello", "sandboxd: blocked read "+p.secret)
}

// startController builds and starts agent-sandbox's own, and returns how a client reaches the API server.
func (p *place) startController(kubectl []string) *rest.Config {
	version := must(exec.Command("go", "list", "-m", "-f", "{{.Version}}", "sigs.k8s.io/agent-sandbox").Output())
	install := exec.Command("go", "install", "sigs.k8s.io/agent-sandbox/cmd/agent-sandbox-controller@"+strings.TrimSpace(string(version)))
	install.Env = append(os.Environ(), "GOBIN="+p.dir)
	if said, err := install.CombinedOutput(); err != nil {
		p.Fatalf("%v: %s", err, said)
	}
	server := strings.TrimPrefix(kubectl[1], "--server=")
	file := p.write("kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
  clusters: [{name: a, cluster: {server: %q, insecure-skip-tls-verify: true}}], users: [{name: a, user: {token: admin}}]}`, server))
	p.start(p.command(p.dir+"/agent-sandbox-controller", "--kubeconfig", file, "--extensions", "--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0"))
	return &rest.Config{Host: server, BearerToken: "admin", TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
}
