# Rust from rustup, with cargo's registry cache and what it installs kept between calls.
preset:
  name: rust
  kind: toolchain
  description: Rust, with a cargo home
  parameters:
    - {name: rustup, type: directory, env: RUSTUP_HOME, default: ~/.rustup}
    - {name: cargo, type: directory, env: CARGO_HOME, default: ~/.cargo}
presets: [user-tools]
filesystem_policy:
  # Only bin, as cargo keeps its tokens beside it.
  read_only: ["${rustup}", "${cargo}/bin"]
environment:
  pass: [RUSTUP_TOOLCHAIN, RUSTFLAGS, RUST_BACKTRACE]
  set:
    RUSTUP_HOME: "${rustup}"
    CARGO_HOME: "${cache}/cargo"
  path: ["${cache}/cargo/bin"]
