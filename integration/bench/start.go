package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
)

func (b *bench) bubblewrap(workdir string) job {
	return b.job(workdir, "bwrap", "--unshare-all", "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc",
		"--symlink", "usr/bin", "/bin", "--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64",
		"--bind", workdir, workdir, "--proc", "/proc", "--dev", "/dev", "true")
}

// startUp is `true` under a policy. It is checked for violations once, here.
func (b *bench) startUp(workdir, policy string) contender {
	j := b.job(workdir, "true").in(policy)
	if _, _, err := j.run(); err != nil {
		return func() (float64, error) { return 0, err }
	}
	j.plain = true
	return j.seconds
}

// againstPeer is against, for a baseline that this host may not be able to run.
// sample is how the peer is timed if it can.
func (b *bench) againstPeer(name string, peer job, sample contender, rounds int, trials ...trial) error {
	absence := "is missing"
	if _, err := exec.LookPath(peer.argv[0]); err == nil {
		if _, _, err = peer.run(); err == nil {
			return b.against(name, sample, rounds, trials...)
		}
		absence = "does not start"
		fmt.Fprintf(os.Stderr, "bench: %s %s: %s\n", name, absence, strings.TrimSpace(err.Error()))
	}
	for _, t := range trials {
		taken, err := b.compare(rounds, t.ours)
		if err != nil {
			return err
		}
		row{measure: t.measure, ours: duration(taken[0].median()), baseline: name + " " + absence}.print()
	}
	return nil
}

func measureStart(b *bench) error {
	const measure = "`true` under `strict`"
	work := b.dir("empty")
	strict := b.startUp(work, "strict")
	limited := b.startUp(work, b.policy("limited", "limits: {memory: 512MiB, pids: 256}",
		"network_policies: {api: {binaries: [{path: /usr/bin/curl}], endpoints: [{host: api.example.com, port: 443}]}}"))
	bwrap := b.bubblewrap(work)
	err := b.againstPeer("bubblewrap", bwrap, bwrap.seconds, 300,
		trial{measure, strict},
		trial{"The same with memory and pids limits and a network rule", limited},
		trial{"`sandboxd --version`, which only loads the program", b.job(work, b.sandboxd, "--version").seconds})
	if err != nil {
		return err
	}
	// The slow peers get rounds of their own, as they can afford only a few.
	firejail := b.job(work, "firejail", "--quiet", "--net=none", "true")
	if err := b.againstPeer("firejail", firejail, firejail.seconds, 30, trial{measure, strict}); err != nil {
		return err
	}
	srt := b.job(work, b.srt, "true")
	srt.env = append(srt.env, "PATH="+os.Getenv("PATH")) // node may be anywhere
	return b.againstPeer("sandbox-runtime", srt, srt.seconds, 5, trial{measure, strict})
}
