# Go, with its caches and what `go install` installs kept between calls.
preset:
  name: go
  kind: toolchain
  description: Go, with build and module caches
  parameters:
    - {name: goroot, type: directory, env: GOROOT}
    - {name: gopath, type: directory, env: GOPATH, default: ~/go}
    - {name: gobin, type: directory, env: GOBIN}
presets: [user-tools]
filesystem_policy:
  read_only: ["${goroot}", "${gopath}/bin", "${gobin}", ~/.local/go, ~/.goenv, ~/.gvm/gos]
environment:
  pass: [GOROOT, GOFLAGS, GOTOOLCHAIN, CGO_ENABLED, GOENV_VERSION]
  set:
    GOCACHE: "${cache}/go-build"
    GOPATH: "${cache}/go"
  path: ["${cache}/go/bin"]
