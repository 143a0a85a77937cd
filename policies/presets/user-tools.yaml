# What every toolchain shares: the programs that you installed for yourself, to
# run, and a ~/.cache and ~/.local of the sandbox's own, kept between calls.
preset:
  name: user-tools
  kind: toolchain
  description: Your ~/.local/bin, mise and asdf; a ~/.cache and ~/.local that last
  parameters:
    - {name: mise, type: directory, env: MISE_DATA_DIR, default: ~/.local/share/mise}
    - {name: asdf, type: directory, env: ASDF_DATA_DIR, default: ~/.asdf}
filesystem_policy:
  # Not mise's configuration, which sets variables and so may hold tokens.
  read_only: [~/.local/bin, "${mise}", "${asdf}", ~/.tool-versions]
environment:
  set:
    MISE_DATA_DIR: "${mise}"
    ASDF_DATA_DIR: "${asdf}"
    XDG_CACHE_HOME: "${cache}/home/.cache"
    XDG_DATA_HOME: "${cache}/home/.local/share"
    XDG_BIN_HOME: "${cache}/home/.local/bin"
  path: ["${cache}/home/.local/bin"]
