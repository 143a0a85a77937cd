package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// packages fetches files of Debian's, for the guest's architecture.
type packages struct {
	arch, cache string
	// options give apt lists of our own, so that the host need not know a foreign architecture.
	options []string
}

func openPackages(ctx context.Context, arch string) (packages, error) {
	cache, err := os.UserCacheDir()
	p := packages{arch: arch, cache: filepath.Join(cache, "sandboxd", "vm", arch)}
	if err != nil || arch == runtime.GOARCH {
		return p, err
	}
	p.options = []string{
		"-oAPT::Architecture=" + arch, "-oAPT::Architectures=" + arch,
		"-oDir::State::Lists=" + p.cache + "/lists", "-oDir::State::Status=/dev/null", "-oDir::Cache=" + p.cache,
	}
	if err := os.MkdirAll(p.cache+"/lists/partial", 0o755); err != nil {
		return p, err
	}
	_, err = output(p.apt(ctx, "apt-get", "update"))
	return p, err
}

func (p packages) apt(ctx context.Context, program string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, program, slices.Concat(p.options, args)...)
}

// kernel returns the newest cloud kernel of a series that apt knows. A path is returned as it is.
func (p packages) kernel(ctx context.Context, series string) (string, error) {
	if strings.Contains(series, "/") {
		return series, nil
	}
	listing, err := output(p.apt(ctx, "apt-cache", "search", "--names-only", "^linux-image-.*-cloud-"+p.arch+"$"))
	if err != nil {
		return "", err
	}
	name := newestPackage(listing, series, p.arch)
	if name == "" {
		return "", fmt.Errorf("apt knows no linux-image-%s.*-cloud-%s; run `apt-get update` on Debian 12, or give -kernel the path of an image", series, p.arch)
	}
	return p.file(ctx, name, "./boot/vmlinuz-"+strings.TrimPrefix(name, "linux-image-"))
}

// newestPackage picks from the output of apt-cache search.
func newestPackage(listing, series, arch string) string {
	var newest string
	for line := range strings.Lines(listing) {
		name, _, _ := strings.Cut(line, " ")
		if strings.HasPrefix(name, "linux-image-"+series+".") && strings.HasSuffix(name, "-cloud-"+arch) &&
			slices.Compare(numbers(name), numbers(newest)) > 0 {
			newest = name
		}
	}
	return newest
}

func numbers(name string) []int {
	var all []int
	for digits := range strings.FieldsFuncSeq(name, func(r rune) bool { return !unicode.IsDigit(r) }) {
		n, _ := strconv.Atoi(digits)
		all = append(all, n)
	}
	return all
}

// file returns a member of a package, downloading it if it is not cached. It unpacks
// elsewhere and renames, so that an interrupted run leaves no half of one in the cache.
func (p packages) file(ctx context.Context, name, member string) (string, error) {
	cached := filepath.Join(p.cache, filepath.Base(member))
	if _, err := os.Stat(cached); err == nil {
		return cached, nil
	}
	fmt.Println("vm: downloading", name)
	if err := os.MkdirAll(p.cache, 0o755); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(p.cache, "download-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	unpack := exec.CommandContext(ctx, "sh", "-c", `dpkg-deb --fsys-tarfile ./*.deb | tar -x "$1"`, "sh", member)
	for _, step := range []*exec.Cmd{p.apt(ctx, "apt-get", "download", name), unpack} {
		step.Dir = dir
		if _, err := output(step); err != nil {
			return "", err
		}
	}
	return cached, os.Rename(filepath.Join(dir, member), cached)
}
