# All of Codex in one sandbox: sandboxd run --policy codex -- codex
preset:
  name: codex
  kind: agent
  description: All of Codex, with its model's host and a placeholder for its key
  parameters:
    - {name: api, type: url, env: OPENAI_BASE_URL, default: "https://api.openai.com/v1"}
    - {name: sandboxd, type: directory, client: sandboxd}
version: 1
presets: [local]
filesystem_policy:
  # A project's hook starts sandboxd, which then finds that it has nothing to add.
  read_only: ["${sandboxd}"]
  # Not ~/.codex: whatever a tool left there would run in your next, unconfined, start.
  read_write: ["${cache}/codex"]
protect:
  read_only: ["${cache}/codex/{config.toml,hooks.json,rules,AGENTS.md}"]
network_policies:
  codex:
    binaries: [{path: "/**"}]
    endpoints:
      - {host: "${api.host}", port: "${api.port}", protocol: rest, access: read-write}
credentials:
  OPENAI_API_KEY:
    from_env: OPENAI_API_KEY
    endpoints: ["${api.host}:${api.port}"]
environment:
  set:
    CODEX_HOME: "${cache}/codex"
    OPENAI_BASE_URL: "${api}"
