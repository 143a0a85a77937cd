# A developer's machine: every toolchain with its caches, and no time limit.
preset:
  name: local
  kind: profile
  description: A developer's machine, with every toolchain and secrets hidden
version: 1
presets: [strict, protect-secrets, go, java, node, python, ruby, rust]
limits:
  pids: 4096
