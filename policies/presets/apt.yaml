# Download system packages. Installing them writes to /usr, and is not granted.
preset:
  name: apt
  kind: source
  description: Download from your apt sources
  parameters:
    - {name: mirror, type: url, client: apt, required: true}
    - {name: binary, type: program, default: "/**"}
network_policies:
  apt:
    binaries: [{path: "${binary}"}]
    endpoints:
      - host: "${mirror.host}"
        port: "${mirror.port}"
        protocol: rest
        enforcement: enforce
        access: read-only
