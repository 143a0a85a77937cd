package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	nobody = 65534
	// hangLimit only ends a test that would otherwise never end.
	hangLimit = 15 * time.Minute
)

// box is one user with a workdir, a directory that no policy grants, and a home.
type box struct {
	*testing.T
	uid                 int
	dir                 string // holds the three, the policies and sandboxd's state
	work, outside, home string
	env                 []string // added to the caller's environment
	wrap                []string // a command that sandboxd is started through
	flags               []string // added to every run
	files               int
	oneOfTwoUsers       bool // the same test also runs as the other user
	inSessions          bool // each run is a command of a session
}

// eachUser runs a test as root and as nobody, or as whoever else is testing.
func eachUser(t *testing.T, test func(b *box)) {
	t.Helper()
	users := map[string]int{"user": os.Geteuid()}
	if os.Geteuid() == 0 {
		users = map[string]int{"root": 0, "nobody": nobody}
		// In the VM, nobody has a pass of its own.
		if settingInVM() || testing.Short() {
			delete(users, "nobody")
		}
	}
	for name, uid := range users {
		t.Run(name, func(t *testing.T) {
			b := newBox(t, uid)
			b.oneOfTwoUsers = len(users) == 2
			test(b)
		})
	}
}

func newBox(t *testing.T, uid int) *box {
	noteSources()
	dir, err := os.MkdirTemp(testRoot, "")
	b := &box{T: t, uid: uid, dir: dir}
	b.must(err)
	b.must(os.Chmod(dir, 0o755))
	b.own(dir)
	b.work, b.outside, b.home = b.mkdir(dir+"/work"), b.mkdir(dir+"/outside"), b.mkdir(dir+"/home")
	// The probe is granted as a further policy, so that tests can use plain strict.
	b.flags = []string{"--policy", b.policy("filesystem_policy: {read_only: [%q]}", probePath)}
	return b
}

func (b *box) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// own gives a file to the box's user, so that only the sandbox can refuse it.
func (b *box) own(path string) {
	b.Helper()
	if b.uid != os.Geteuid() {
		b.must(os.Lchown(path, b.uid, b.uid))
	}
}

func (b *box) mkdir(path string) string {
	b.Helper()
	if _, err := os.Stat(path); err != nil {
		b.mkdir(filepath.Dir(path))
		b.must(os.Mkdir(path, 0o755))
		b.own(path)
	}
	return path
}

// write makes a file, and any directories above it.
func (b *box) write(path, text string) string {
	b.Helper()
	b.mkdir(filepath.Dir(path))
	b.must(os.WriteFile(path, []byte(text), 0o644))
	b.own(path)
	return path
}

func (b *box) read(path string) string {
	b.Helper()
	data, err := os.ReadFile(path)
	b.must(err)
	return string(data)
}

// policy writes a policy file from what follows "version: 1".
func (b *box) policy(format string, args ...any) string {
	b.Helper()
	b.files++
	return b.write(fmt.Sprintf("%s/policy%d.yaml", b.dir, b.files), "version: 1\n"+fmt.Sprintf(format, args...)+"\n")
}

// use adds a policy to every later run.
func (b *box) use(format string, args ...any) {
	b.Helper()
	b.flags = append(b.flags, "--policy", b.policy(format, args...))
}

// measureMemory makes later runs note their peak, and returns its reader. Our
// own wait status would not do: a child's peak starts at its parent's size.
func (b *box) measureMemory() (peakMiB func() float64) {
	path := b.dir + "/peak"
	b.wrap = append([]string{b.need("time"), "--quiet", "--format", "%M", "--output", path}, b.wrap...)
	return func() float64 {
		var kib float64
		_, err := fmt.Sscan(b.read(path), &kib)
		b.must(err)
		return kib / 1024
	}
}

// need returns the path of a system program, or skips the test.
func (b *box) need(name string) string {
	b.Helper()
	for _, dir := range []string{"/usr/bin", "/bin", "/usr/local/bin", "/usr/sbin", "/usr/local/go/bin"} {
		if _, err := os.Stat(dir + "/" + name); err == nil {
			return dir + "/" + name
		}
	}
	b.Skip("missing: " + name)
	return ""
}

// command prepares any program to run as the box's user, in its workdir, in a
// session of its own so that the tester's terminal plays no part.
func (b *box) command(argv ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), hangLimit)
	b.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.WaitDelay = b.work, 10*time.Second
	cmd.Env = append([]string{"PATH=/usr/bin:/bin:/usr/local/bin:/usr/local/go/bin", "LANG=C.UTF-8", "HOME=" + b.home, "SANDBOXD_STATE_PARENT=" + b.dir}, b.env...)
	// For a binary that was built with the race detector.
	if options := os.Getenv("GORACE"); options != "" {
		cmd.Env = append(cmd.Env, "GORACE="+options)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if b.uid != os.Geteuid() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(b.uid), Gid: uint32(b.uid)}
	}
	return cmd
}

// sandboxd prepares the binary under test, with exactly these arguments.
func (b *box) sandboxd(args ...string) *exec.Cmd {
	return b.command(slices.Concat(b.wrap, []string{sandboxdPath}, args)...)
}

// runCommand prepares `sandboxd run` under strict and the box's policies.
func (b *box) runCommand(args ...string) *exec.Cmd {
	run := []string{"run", "--policy", "strict"}
	if b.inSessions {
		run = append(run, "--session", b.throwawaySession())
	}
	return b.sandboxd(slices.Concat(run, b.flags, args)...)
}

// throwawaySession names a session for one run, whose policy may not be the last one's.
func (b *box) throwawaySession() string {
	b.files++
	name := fmt.Sprint("s", b.files)
	b.Cleanup(func() { b.capture(b.command(sandboxdPath, "session", "stop", name)) })
	return name
}

type output struct {
	stdout, stderr string
	status         int
}

// capture runs a prepared command to its end.
func (b *box) capture(cmd *exec.Cmd) output {
	b.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		b.must(err)
	}
	return output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// violation and result are written out here, not imported, so that renaming a
// field that harnesses read fails a test.
type violation struct {
	Seq       int      `json:"seq"`
	Decision  string   `json:"decision"`
	Kind      string   `json:"kind"`
	Operation string   `json:"operation"`
	Target    string   `json:"target"`
	Binary    string   `json:"binary"`
	PID       int      `json:"pid"`
	Policies  []string `json:"policies"`
	Reason    string   `json:"reason"`
	Fix       string   `json:"fix"`
	Count     int      `json:"count"`
}

type result struct {
	box             *box
	RunID           string            `json:"run_id"`
	ExitCode        int               `json:"exit_code"`
	Reason          string            `json:"reason"`
	Error           string            `json:"error"`
	Stdout          string            `json:"stdout"`
	Stderr          string            `json:"stderr"`
	StdoutTruncated bool              `json:"stdout_truncated"`
	StderrTruncated bool              `json:"stderr_truncated"`
	PolicySHA256    string            `json:"policy_sha256"`
	Warnings        []string          `json:"warnings"`
	Enforcement     map[string]string `json:"enforcement"`
	Violations      []violation       `json:"violations"`
	ViolationCount  int               `json:"violation_count"`
	RecordsComplete bool              `json:"records_complete"`
	Usage           struct {
		WallMS          int64 `json:"wall_ms"`
		CPUMS           int64 `json:"cpu_ms"`
		PeakMemoryBytes int64 `json:"peak_memory_bytes"`
	} `json:"usage"`
}

// run runs `sandboxd run --json` under strict and the box's policies.
func (b *box) run(args ...string) *result {
	b.Helper()
	return b.parse(b.capture(b.runCommand(append([]string{"--json"}, args...)...)))
}

// sh runs a shell script in the sandbox.
func (b *box) sh(format string, args ...any) *result {
	b.Helper()
	return b.run("-c", fmt.Sprintf(format, args...))
}

func (b *box) parse(out output) *result {
	b.Helper()
	r := &result{box: b}
	if err := json.Unmarshal([]byte(out.stdout), r); err != nil || r.ExitCode != out.status || out.stderr != "" {
		b.Fatalf("want one JSON result with the exit status (%v), got exit %d\nstdout: %.3000s\nstderr: %.3000s", err, out.status, out.stdout, out.stderr)
	}
	return r
}

func (r *result) String() string {
	var violations strings.Builder
	for _, v := range r.Violations[:min(len(r.Violations), 20)] {
		fmt.Fprintf(&violations, "\n  %s %s %s by %s: %s", v.Kind, v.Operation, v.Target, v.Binary, v.Reason)
	}
	return fmt.Sprintf("exit %d (%s) %s\nstdout: %.2000s\nstderr: %.2000s\nviolations:%s", r.ExitCode, r.Reason, r.Error, r.Stdout, r.Stderr, &violations)
}

// clean asserts exit 0 and no violation.
func (r *result) clean() *result {
	r.box.Helper()
	if r.ExitCode != 0 || len(r.Violations) > 0 {
		r.box.Fatalf("want a clean run, got %s", r)
	}
	return r
}

// prints asserts the tool's stdout.
func (r *result) prints(want string) *result {
	r.box.Helper()
	if r.Stdout != want {
		r.box.Fatalf("want stdout %q, got %s", want, r)
	}
	return r
}

// ends asserts the exit code and reason.
func (r *result) ends(code int, reason string) *result {
	r.box.Helper()
	if r.ExitCode != code || r.Reason != reason {
		r.box.Fatalf("want exit %d (%s), got %s", code, reason, r)
	}
	return r
}

// blocked asserts a violation and returns it. An empty field matches any.
func (r *result) blocked(kind, operation, target string) violation {
	r.box.Helper()
	for _, v := range r.Violations {
		if v.Kind == kind && (operation == "" || v.Operation == operation) && (target == "" || v.Target == target) && v.Decision == "deny" && v.Reason != "" {
			return v
		}
	}
	r.box.Fatalf("want a violation %s %s %s, got %s", kind, operation, target, r)
	return violation{}
}
