# Download from Maven repositories. Only reading methods pass, so nothing is deployed.
preset:
  name: maven
  kind: source
  description: Download from Maven repositories, never deploy
  parameters:
    - {name: repository, type: url, client: maven, default: "https://repo.maven.apache.org/maven2"}
    # The same repository, under the name that many builds use.
    - {name: alias, type: url, default: "https://repo1.maven.org/maven2", default_with: repository}
    - {name: binary, type: program, default: "/**"}
network_policies:
  maven:
    binaries: [{path: "${binary}"}]
    endpoints:
      - host: "${repository.host}"
        port: "${repository.port}"
        protocol: rest
        enforcement: enforce
        access: read-only
        follow_redirects: true
      - host: "${alias.host}"
        port: "${alias.port}"
        protocol: rest
        enforcement: enforce
        access: read-only
environment:
  set: {}
