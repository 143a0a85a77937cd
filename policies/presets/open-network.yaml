# Any public host but those in deny. A host that another policy gives request
# rules or credentials keeps them. What is sent elsewhere is not checked.
preset:
  name: open-network
  kind: source
  description: Any public host, but for a deny list
  parameters:
    - {name: deny, type: host}
    - {name: port, type: port, default: "1-65535"}
    - {name: binary, type: program, default: "/**"}
network_policies:
  open-network:
    binaries: [{path: "${binary}"}]
    endpoints:
      - any_host: true
        port: "${port}"
denied_hosts: ["${deny}"]
