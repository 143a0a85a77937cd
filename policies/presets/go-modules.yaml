# Download Go modules through a proxy. Fetching straight from a repository is not granted.
preset:
  name: go-modules
  kind: source
  description: Download from your Go module proxy
  parameters:
    - {name: proxy, type: url, client: GOPROXY, required: true}
    - {name: sumdb, type: url, client: GOSUMDB}
    - {name: binary, type: program, default: "/**"}
network_policies:
  go-modules:
    binaries: [{path: "${binary}"}]
    endpoints:
      - host: "${proxy.host}"
        port: "${proxy.port}"
        protocol: rest
        enforcement: enforce
        access: read-only
        # A proxy may keep its zips on a storage host.
        follow_redirects: true
      - host: "${sumdb.host}"
        port: "${sumdb.port}"
        protocol: rest
        enforcement: enforce
        access: read-only
environment:
  set:
    # The tool has a private HOME, and so no env file.
    GOPROXY: "${proxy.all}"
