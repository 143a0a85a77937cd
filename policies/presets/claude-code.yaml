# All of Claude Code in one sandbox: sandboxd run --policy claude-code -- claude
preset:
  name: claude-code
  kind: agent
  description: All of Claude Code, with its model's host and a placeholder for its key
  parameters:
    - {name: api, type: url, env: ANTHROPIC_BASE_URL, default: "https://api.anthropic.com"}
    - {name: sandboxd, type: directory, client: sandboxd}
version: 1
presets: [local]
filesystem_policy:
  # A project's hook starts sandboxd, which then finds that it has nothing to add.
  read_only: [~/.local/share/claude, ~/.claude/local, "${sandboxd}"]
  # Not ~/.claude: whatever a tool left there would run in your next, unconfined, start.
  read_write: ["${cache}/claude"]
protect:
  read_only: ["${cache}/claude/{settings.json,settings.local.json,hooks,agents,commands,skills,CLAUDE.md}"]
network_policies:
  claude-code:
    binaries: [{path: "/**"}]
    endpoints:
      - {host: "${api.host}", port: "${api.port}", protocol: rest, access: read-write}
credentials:
  ANTHROPIC_API_KEY:
    from_env: ANTHROPIC_API_KEY
    endpoints: ["${api.host}:${api.port}"]
environment:
  set:
    CLAUDE_CONFIG_DIR: "${cache}/claude"
    ANTHROPIC_BASE_URL: "${api}"
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
