version: "2"
run:
  build-tags: [generate, manpages, deploy]
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nolintlint, unconvert, usestdlibvars, wastedassign]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
