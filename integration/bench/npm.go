package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"
)

// measureNPM installs into a project that has no node_modules, as a fresh checkout has none.
func measureNPM(b *bench) error {
	const rounds = 9
	install := b.npmProject()
	install.stateParent = b.dir("npm-state")
	policy := b.policy("npm", `environment: {pass: ["npm_config_*"]}`)
	clear := []contender{timed(func() error { return os.RemoveAll(install.workdir + "/node_modules") })}
	return b.against("bare", after(clear, install.seconds), rounds,
		trial{"`npm ci` of 150 packages with 3,000 files", after(clear, install.in(policy).seconds)})
}

// npmProject depends on archives that lie beside it, so it needs no registry.
func (b *bench) npmProject() job {
	const packages, modules = 150, 19
	var dependencies, locked []string
	for i := range packages {
		name := fmt.Sprintf("package%d", i)
		archive := b.npmArchive(name, modules)
		b.file("npm/archives/"+name+".tgz", string(archive))
		source := "file:archives/" + name + ".tgz"
		sum := sha512.Sum512(archive)
		dependencies = append(dependencies, fmt.Sprintf("%q: %q", name, source))
		locked = append(locked, fmt.Sprintf(`"node_modules/%s": {"version": "1.0.0", "resolved": %q, "integrity": "sha512-%s"}`,
			name, source, base64.StdEncoding.EncodeToString(sum[:])))
	}
	manifest := `{"name": "project", "dependencies": {` + strings.Join(dependencies, ", ") + "}}"
	b.file("npm/package.json", manifest)
	b.file("npm/package-lock.json", `{"name": "project", "lockfileVersion": 3, "packages": {"": `+manifest+", "+strings.Join(locked, ", ")+"}}")
	j := b.job(b.dir("npm"), "npm", "ci", "--offline", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error")
	j.env = append(j.env, "npm_config_cache="+b.dir("npm/.cache"))
	return j
}

// npmArchive packs a manifest and some modules of about 4 KiB, as `npm pack` would.
func (b *bench) npmArchive(name string, modules int) []byte {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	add := func(path, text string) {
		errHeader := archive.WriteHeader(&tar.Header{Name: "package/" + path, Mode: 0o644, Size: int64(len(text))})
		_, errText := archive.Write([]byte(text))
		b.setupError = cmp.Or(b.setupError, errHeader, errText)
	}
	add("package.json", fmt.Sprintf(`{"name": %q, "version": "1.0.0", "main": "lib/module0.js"}`, name))
	for i := range modules {
		add(fmt.Sprintf("lib/module%d.js", i), repeat(60, fmt.Sprintf("exports.f@ = (text) => `%s ${text.trim()} %d`.repeat(@);\n", name, i)))
	}
	b.setupError = cmp.Or(b.setupError, errors.Join(archive.Close(), compressor.Close()))
	return packed.Bytes()
}
