# All of Gemini CLI in one sandbox: sandboxd run --policy gemini-cli -- gemini
preset:
  name: gemini-cli
  kind: agent
  description: All of Gemini CLI, with its model's host and a placeholder for its key
  parameters:
    - {name: api, type: url, env: GOOGLE_GEMINI_BASE_URL, default: "https://generativelanguage.googleapis.com"}
    - {name: sandboxd, type: directory, client: sandboxd}
version: 1
presets: [local]
filesystem_policy:
  # A project's hook starts sandboxd, which then finds that it has nothing to add.
  read_only: ["${sandboxd}"]
  # Not ~/.gemini: whatever a tool left there would run in your next, unconfined, start.
  read_write: ["${cache}/gemini"]
protect:
  read_only: ["${cache}/gemini/.gemini/{settings.json,extensions,commands,policies,GEMINI.md}"]
network_policies:
  gemini-cli:
    binaries: [{path: "/**"}]
    endpoints:
      - {host: "${api.host}", port: "${api.port}", protocol: rest, access: read-write}
credentials:
  GEMINI_API_KEY:
    from_env: GEMINI_API_KEY
    endpoints: ["${api.host}:${api.port}"]
environment:
  set:
    GEMINI_CLI_HOME: "${cache}/gemini"
    GOOGLE_GEMINI_BASE_URL: "${api}"
    # What the project's settings start is in the sandbox too.
    GEMINI_CLI_TRUST_WORKSPACE: "true"
