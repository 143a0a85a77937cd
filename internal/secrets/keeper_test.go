package secrets

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/policies"
)

func hostWith(writable string) Host {
	return Host{Home: "/home/u", Exposes: func(path string) bool { return strings.HasPrefix(path, writable) }}
}

func TestRefreshComesBeforeExpiryAndOneAtATime(t *testing.T) {
	k, err := NewKeeper([]policies.Credential{{Name: "T", FromCommand: []string{"/x"}, Lifetime: time.Minute}}, Host{})
	if err != nil {
		t.Fatal(err)
	}
	defer k.Close()
	start := time.Now()
	runs, warnings := 0, 0
	var failure error
	k.renewals["T"].run = func(context.Context) ([]byte, error) {
		runs++
		return fmt.Appendf(nil, "dummy-value-%d\n", runs), failure
	}
	for _, step := range []struct {
		second, runs, warnings int
		fails                  bool
		want                   string
	}{
		{0, 1, 0, false, "dummy-value-1"}, {44, 1, 0, false, "dummy-value-1"}, {45, 2, 0, false, "dummy-value-2"},
		{100, 3, 1, true, "dummy-value-2"}, {104, 3, 1, true, "dummy-value-2"}, {105, 4, 2, true, ""}, {110, 5, 2, false, "dummy-value-5"},
	} {
		k.now = func() time.Time { return start.Add(time.Duration(step.second) * time.Second) }
		failure = nil
		if step.fails {
			failure = errors.New("failed")
		}
		var requests sync.WaitGroup
		for range 8 {
			requests.Go(func() {
				if got := k.Fresh(t.Context(), []string{"T"}, func(string) { warnings++ })["T"]; got != step.want {
					t.Errorf("%+v: got %q", step, got)
				}
			})
		}
		requests.Wait()
		if runs != step.runs || warnings != step.warnings || (k.Failure("T") != nil) != (step.want == "") {
			t.Errorf("%+v: %d runs, %d warnings, failure %v", step, runs, warnings, k.Failure("T"))
		}
	}
	const all = "dummy-value-1 dummy-value-2 dummy-value-5"
	filler := Filler{Store: k.Known(), Bound: []string{"T"}}
	filler.Fill(Placeholder("T"), strings.Clone)
	if got := k.Hide(all); strings.Count(got, Placeholder("T")) != 3 || strings.Contains(filler.Sent.Text(all), "dummy") {
		t.Errorf("an old value shows: %q, %q", got, filler.Sent.Text(all))
	}
}

func TestCommandOutputs(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct{ output, field, want string }{
		{"\ufeffsecret\r\n", "", "secret 5m0s"},
		{`{"access_token": "secret", "expires_in": 3600}`, "", "secret 1h0m0s"},
		{`{"token": "secret", "expires_at": 1893456060}`, "", "secret 1m0s"},
		{`{"SessionToken": "secret", "Expiration": "2030-01-01T01:10:00+01:00"}`, "SessionToken", "secret 10m0s"},
		{`{"token": "secret", "expires_in": -1}`, "", "has expired"},
		{`{"token": "secret", "expires_at": "secret"}`, "", "RFC 3339"},
		{`{"other": "secret"}`, "", `"token"`},
		{`{"token": "secret"`, "", "not valid"},
		{"secret", "Key", `"Key"`},
		{"secret\nsecret", "", "one line"},
		{"\n", "", "nothing"},
	} {
		values, lifetime, err := parseOutput([]byte(c.output), []policies.Credential{{Name: "T", JSONField: c.field}}, now)
		if got := fmt.Sprint(values["T"], " ", lifetime, err); !strings.Contains(got, c.want) || err != nil && strings.Contains(got, "secret") {
			t.Errorf("%q: got %s, want %s", c.output, got, c.want)
		}
	}
}

func TestCommandRunsApartFromTheToolsFiles(t *testing.T) {
	t.Setenv("PATH", "/project/bin:/usr/bin:/bin")
	t.Setenv("NODE_OPTIONS", "--require /project/x.js")
	t.Setenv("PROFILE", "mine")
	host := hostWith("/project")
	got, err := host.run(t.Context(), []string{"/bin/sh", "-c", `echo "$PATH $(pwd) $NODE_OPTIONS$PROFILE"`})
	if string(got) != "/usr/bin:/bin / mine\n" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := host.run(t.Context(), []string{"/bin/sh", "-c", "yes"}); !errors.Is(err, errTooLong) {
		t.Errorf("endless output gives %v", err)
	}
	ctx, cancel := context.WithTimeoutCause(t.Context(), 50*time.Millisecond, errTooSlow)
	defer cancel()
	if _, err := host.run(ctx, []string{"/bin/sh", "-c", "sleep 600"}); !errors.Is(err, errTooSlow) {
		t.Errorf("a command that hangs gives %v", err)
	}
}

func TestCommandThatAToolCouldChangeIsRefused(t *testing.T) {
	script := t.TempDir() + "/script"
	if err := os.WriteFile(script, []byte("#!/home/u/project/python\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", "/home/u")
	check := func(writable string, command ...string) error {
		return hostWith(writable).CheckCommands([]policies.Credential{{Name: "T", FromCommand: command}})
	}
	for _, command := range [][]string{
		{"~/project/get"}, {script}, {"/bin/sh", "/home/u/project/get"}, {"/bin/get", "--config=/home/u/project/c"},
		{"/bin/sh", "-c", "cat <~/project/t"}, {"/bin/sh", "-c", `. "$HOME/project/t"`},
	} {
		if check("/home/u/project", command...) == nil || check("/elsewhere", command...) != nil {
			t.Errorf("%q: want it refused only where a tool can write", command)
		}
	}
	if check("/home/u", "/bin/get") == nil {
		t.Error("a tool could write the command's settings")
	}
}
