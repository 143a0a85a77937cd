# Download npm packages. Only reading methods and audits pass, so nothing is published.
preset:
  name: npm
  kind: source
  description: Download from your npm registry, never publish
  parameters:
    - {name: registry, type: url, client: npm, required: true}
    - {name: binary, type: program, default: "/**"}
network_policies:
  npm:
    binaries: [{path: "${binary}"}]
    endpoints:
      - host: "${registry.host}"
        port: "${registry.port}"
        protocol: rest
        enforcement: enforce
        # A scoped package is asked for as @scope%2Fname. The path makes this
        # endpoint settle that, where one mirror serves other presets too.
        allow_encoded_slash: true
        path: "/**"
        rules:
          - allow: {method: GET, path: "/**"}
          - allow: {method: OPTIONS, path: "/**"}
          # An audit sends the names and versions of packages, and changes nothing.
          - allow: {method: POST, path: "${registry.path}/-/npm/v1/security/advisories/bulk"}
          - allow: {method: POST, path: "${registry.path}/-/npm/v1/security/audits"}
          - allow: {method: POST, path: "${registry.path}/-/npm/v1/security/audits/quick"}
environment:
  set:
    # The tool has a private HOME, and so no npmrc.
    npm_config_registry: "${registry}"
    # An install sends no audit, which you may have turned off. `npm audit` does.
    npm_config_audit: "false"
