version: 1
filesystem_policy:
  include_workdir: true
  read_only: [/usr, ~/.cache]
  read_public: [/etc]
  read_write: ["${workdir}/out", /tmp]
  shared_tmp: true
landlock: {compatibility: hard_requirement}
process: {run_as_user: 1000, run_as_group: sandbox}
network_policies:
  plain:
    name: Plain hosts
    binaries: &clients [{path: /usr/bin/curl}, {path: "/opt/*/bin/**"}]
    endpoints:
      - {host: DB.test, port: 5432, protocol: tcp, tls: skip, allowed_ips: [10.0.0.0/8]}
      - {host: "*.cdn.test", ports: [443, 80]}
      - {host: bound.test, port: 443, credential_binding: {provider: vault}, allow_uninspected_credentials: true}
  inspected:
    binaries: *clients
    endpoints:
      - host: api.test
        port: 443
        protocol: rest
        enforcement: enforce
        allow_encoded_slash: true
        follow_redirects: true
        request_body_credential_rewrite: true
        rules:
          - allow: {method: GET, path: "/a/**", query: {k: "v*", j: {any: [1, "true"]}}}
        deny_rules: [{method: "*", path: /a/b}]
      - host: api.test
        port: 443
        path: /graphql
        protocol: graphql
        enforcement: audit
        persisted_queries: allow_registered
        graphql_persisted_queries: {abc: {operation_type: query, operation_name: A, fields: [a]}}
        graphql_max_body_bytes: 1024
        rules: [{allow: {operation_type: query, fields: ["a*"]}}]
      - {host: ws.test, port: 443, protocol: websocket, enforcement: enforce, access: full, websocket_credential_rewrite: true}
      - {host: rpc.test, port: 443, protocol: json-rpc, enforcement: enforce, json_rpc: {max_body_bytes: 9}, rules: [{allow: {method: "*"}}]}
      - host: mcp.test
        port: 443
        protocol: mcp
        enforcement: enforce
        mcp: {strict_tool_names: false, allow_all_known_mcp_methods: true, versions: ["2025-06-18", "2025-11-25"]}
        rules: [{allow: {params: {name: peek}}}]
limits: {timeout: 90s, cpu_time: 30, cpus: 1.5, memory: 0.5GiB, pids: 256, output: 1000, file_size: 1G}
environment:
  pass: [CI, "GIT_AUTHOR_*"]
  set: {NO_COLOR: 1, TOKEN: " dummy\n\tsecret\n", EMPTY: ""}
  path: ["${workdir}/bin"]
protect: {read_only: [.git/hooks], hidden: ["**/.env"], except: [.mcp.json]}
exec: {allow: [/usr/bin/git, "/usr/lib/git-core/*"], shell: false}
syscalls: {allow: [ptrace]}
sockets: {listen: [3000], unix: [/run/db.sock], ssh_agent: true}
watch: all
on_violation: kill
