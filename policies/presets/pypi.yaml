# Download Python packages. Only reading methods pass, so nothing is published.
preset:
  name: pypi
  kind: source
  description: Download Python packages, never upload
  parameters:
    - {name: index, type: url, client: pypi, default: "https://pypi.org/simple"}
    - {name: files, type: url, default: "https://files.pythonhosted.org", default_with: index}
    - {name: binary, type: program, default: "/**"}
network_policies:
  pypi:
    binaries: [{path: "${binary}"}]
    endpoints:
      - host: "${index.host}"
        port: "${index.port}"
        protocol: rest
        enforcement: enforce
        access: read-only
      - host: "${files.host}"
        port: "${files.port}"
        protocol: rest
        enforcement: enforce
        access: read-only
environment:
  set:
    # Left unset for the public index, or they would outrank a private one in a project.
    PIP_INDEX_URL: "${index}"
    UV_DEFAULT_INDEX: "${index}"
