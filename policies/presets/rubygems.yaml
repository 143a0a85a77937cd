# Download Ruby gems. Only reading methods pass, so nothing is pushed.
preset:
  name: rubygems
  kind: source
  description: Download Ruby gems, never push
  parameters:
    - {name: source, type: url, client: rubygems, default: "https://rubygems.org"}
    - {name: index, type: url, default: "https://index.rubygems.org", default_with: source}
    - {name: binary, type: program, default: "/**"}
network_policies:
  rubygems:
    binaries: [{path: "${binary}"}]
    endpoints:
      - host: "${source.host}"
        port: "${source.port}"
        protocol: rest
        enforcement: enforce
        access: read-only
        follow_redirects: true
      - host: "${index.host}"
        port: "${index.port}"
        protocol: rest
        enforcement: enforce
        access: read-only
environment:
  set: {}
