package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// systemPath has the system's tools only: a version manager's shims would be measured too.
const systemPath = "/usr/bin:/bin"

// job is one command, in a sandbox or not.
type job struct {
	*bench
	workdir string
	argv    []string
	env     []string
	// under is the policy to run under, or empty for no sandbox.
	under string
	// plain leaves out --json, whose pipes a start-up figure should not pay
	// for. Violations then go unseen.
	plain bool
	// violations is how many the job causes on purpose.
	violations int
	// stateParent, if set, takes the place of the caller's SANDBOXD_STATE_PARENT.
	stateParent string
}

func (b *bench) job(workdir string, argv ...string) job {
	return job{bench: b, workdir: workdir, argv: argv, env: []string{
		"PATH=" + systemPath, "LANG=C.UTF-8", "HOME=" + b.dir("home"),
	}}
}

func (j job) in(policy string) job {
	j.under = policy
	return j
}

func (j job) command() *exec.Cmd {
	argv := j.argv
	if j.under != "" {
		format := "--json"
		if j.plain {
			format = "--quiet"
		}
		argv = slices.Concat([]string{j.sandboxd, "run", format, "--policy", j.under, "--"}, argv)
	}
	cmd := exec.CommandContext(j.ctx, systemProgram(argv[0]), argv[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = j.workdir, j.env, 5*time.Second
	if parent := cmp.Or(j.stateParent, os.Getenv("SANDBOXD_STATE_PARENT")); parent != "" {
		cmd.Env = append(slices.Clip(cmd.Env), "SANDBOXD_STATE_PARENT="+parent)
	}
	// SIGTERM lets a sandbox clear up.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if j.setupError != nil {
		cmd.Err = j.setupError
	}
	return cmd
}

// systemProgram finds a program as a sandboxed job does. Left to itself, exec would
// search our own PATH, and a bare job could time another build of the program.
func systemProgram(name string) string {
	for _, dir := range filepath.SplitList(systemPath) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && !filepath.IsAbs(name) {
			return path
		}
	}
	return name
}

// run returns what the tool printed, and the seconds from start to exit.
func (j job) run() (string, float64, error) {
	var stdout, stderr strings.Builder
	cmd := j.command()
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	err := cmd.Run()
	seconds := time.Since(start).Seconds()
	if err != nil {
		return "", 0, fmt.Errorf("%s: %w: %.2000s", cmd, err, stderr.String()+stdout.String())
	}
	if j.under == "" || j.plain {
		return stdout.String(), seconds, nil
	}
	printed, err := checkResult([]byte(stdout.String()), j.violations)
	if err != nil {
		return "", 0, fmt.Errorf("%s: %w", cmd, err)
	}
	return printed, seconds, nil
}

// seconds is a contender that times the whole command, start-up included.
func (j job) seconds() (float64, error) {
	_, seconds, err := j.run()
	return seconds, err
}

// printed is a contender for a command that measures itself.
func (j job) printed() (float64, error) {
	out, _, err := j.run()
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(strings.TrimSpace(out), 64)
}

// checkResult returns the stdout in a run's JSON result, if the run went as planned.
func checkResult(text []byte, violations int) (string, error) {
	var result struct {
		ExitCode       int `json:"exit_code"`
		ViolationCount int `json:"violation_count"`
		Reason, Stdout string
		Violations     json.RawMessage
	}
	switch err := json.Unmarshal(text, &result); {
	case err != nil:
		return "", fmt.Errorf("%w: %.2000s", err, text)
	case result.Reason != "exited" || result.ExitCode != 0:
		return "", fmt.Errorf("the run failed: %.2000s", text)
	case result.ViolationCount != violations:
		return "", fmt.Errorf("%d violations, not %d: %.2000s", result.ViolationCount, violations, result.Violations)
	}
	return result.Stdout, nil
}
