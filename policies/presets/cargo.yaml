# Download Rust crates. Only requests that read pass, so nothing is published.
preset:
  name: cargo
  kind: source
  description: Download Rust crates, never publish
  parameters:
    - {name: index, type: url, client: cargo, default: "https://index.crates.io"}
    - {name: files, type: url, default: "https://static.crates.io", default_with: index}
    - {name: binary, type: program, default: "/**"}
network_policies:
  cargo:
    binaries: [{path: "${binary}"}]
    endpoints:
      - host: "${index.host}"
        port: "${index.port}"
        protocol: rest
        enforcement: enforce
        follow_redirects: true
        rules:
          - allow: {method: GET, path: "/**"}
          - allow: {method: OPTIONS, path: "/**"}
          # An index that is not sparse is fetched with git.
          - allow: {method: POST, path: "${index.path}/git-upload-pack"}
      - host: "${files.host}"
        port: "${files.port}"
        protocol: rest
        enforcement: enforce
        access: read-only
        follow_redirects: true
environment:
  set: {}
