# Each only restricts, so any of them can stand beside any others.
- id: read-only-server
  for: policy
  title: Read-only on a server
  description: Requests to one host may only read.
  values: [{name: host, label: The host, kind: host, placeholder: api.example.com}]
  cedar: |
    @id("read-only-${host}") @reason("${host} is read-only for this agent.")
    forbid (principal, action == Action::"http", resource)
    when { resource.host == "${host}" }
    unless { ["GET", "HEAD", "OPTIONS"].contains(resource.method) };

- id: no-http
  for: policy
  title: No HTTP
  description: No request goes to any host, whatever the network rules allow.
  cedar: |
    @id("no-http") @reason("This agent makes no HTTP requests.")
    forbid (principal, action == Action::"http", resource);

- id: no-destructive-tools
  for: policy
  title: Block destructive tools
  description: Tools whose names say delete, remove, drop or destroy cannot be called.
  cedar: |
    @id("no-destructive-tools") @reason("Tools that delete things are turned off.")
    forbid (principal, action == Action::"call", resource)
    when {
      resource.name like "*delete*" || resource.name like "*remove*" ||
      resource.name like "*drop*" || resource.name like "*destroy*"
    };

- id: writes-need-approval
  for: policy
  title: Writes need approval
  description: A request that changes something on one host waits for a person.
  values: [{name: host, label: The host, kind: host, placeholder: api.example.com}]
  yaml: |
    tool_policy:
      servers:
        - {name: "${host}", kind: http, url: "https://${host}"}
  cedar: |
    @id("approve-writes-${host}") @approval @reason("A person approves each change to ${host}.")
    permit (principal, action == Action::"http", resource in Server::"${host}")
    unless { ["GET", "HEAD", "OPTIONS"].contains(resource.method) };

- id: only-some-paths
  for: policy
  title: Only some paths
  description: Requests to one host must be for one path, or beneath it.
  values:
    - {name: host, label: The host, kind: host, placeholder: api.example.com}
    - {name: path, label: The path, kind: path, placeholder: /repos/acme/app}
  cedar: |
    @id("only-paths-${host}") @reason("On ${host}, this agent keeps to ${path}.")
    forbid (principal, action == Action::"http", resource)
    when { resource.host == "${host}" }
    unless { resource.path == "${path}" || resource.path like "${path}/*" };

- id: only-one-folder
  for: policy
  title: Only files under a folder
  description: A tool's path argument must lie under one folder.
  values: [{name: folder, label: The folder, kind: path, placeholder: /srv/docs}]
  cedar: |
    @id("only-${folder}") @reason("Tools keep to the files under ${folder}.")
    forbid (principal, action == Action::"call", resource)
    when { context.phase == "call" && context.args has path }
    unless { context.args.path like "${folder}/*" && !(context.args.path like "*..*") };

- id: business-hours
  for: policy
  title: Business hours
  description: Nothing runs at night or at weekends, by this machine's clock.
  values: &hours
    - {name: from, label: The first hour, kind: hour, placeholder: "9"}
    - {name: until, label: The hour at which work stops, kind: hour, placeholder: "17"}
  cedar: |
    @id("business-hours") @reason("This agent works from ${from}:00 to ${until}:00, Monday to Friday.")
    forbid (principal, action, resource)
    when { context.hour < ${from} || context.hour >= ${until} || ["Saturday", "Sunday"].contains(context.weekday) };

- id: one-tool-off
  for: policy
  title: One tool off
  description: One named tool, or one of an MCP server's, cannot be called.
  values: [{name: tool, label: The tool's name, kind: name, placeholder: send_email}]
  cedar: |
    @id("no-${tool}") @reason("The tool ${tool} is turned off.")
    forbid (principal, action == Action::"call", resource)
    when { resource.name == "${tool}" };

- id: no-merging
  for: guardrail
  title: No merging
  description: No request or tool call merges a pull request.
  cedar: |
    @id("no-merge") @reason("A person merges; ask for a review instead.")
    forbid (principal, action == Action::"http", resource)
    when { resource.method != "GET" && resource.path like "*/merge*" };

    @id("no-merge-tool") @reason("A person merges; ask for a review instead.")
    forbid (principal, action == Action::"call", resource)
    when { resource.name like "*merge*" };

- id: read-only-http
  for: guardrail
  title: Read-only HTTP
  description: Every request to every host may only read.
  cedar: |
    @id("read-only-http") @reason("Agents here only read from the network.")
    forbid (principal, action == Action::"http", resource)
    unless { ["GET", "HEAD", "OPTIONS"].contains(resource.method) };

- id: no-deleting
  for: guardrail
  title: No deleting
  description: No DELETE request, and no tool whose name says that it deletes.
  cedar: |
    @id("no-delete") @reason("Agents here delete nothing on a server.")
    forbid (principal, action == Action::"http", resource)
    when { resource.method == "DELETE" };

    @id("no-delete-tool") @reason("Agents here delete nothing on a server.")
    forbid (principal, action == Action::"call", resource)
    when { resource.name like "*delete*" || resource.name like "*remove*" };

- id: writes-in-office-hours
  for: guardrail
  title: Writes in office hours
  description: Requests that change something go out only while people are there to notice.
  values: *hours
  cedar: |
    @id("writes-in-office-hours") @reason("Changes go out from ${from}:00 to ${until}:00, Monday to Friday.")
    forbid (principal, action == Action::"http", resource)
    when { context.hour < ${from} || context.hour >= ${until} || ["Saturday", "Sunday"].contains(context.weekday) }
    unless { ["GET", "HEAD", "OPTIONS"].contains(resource.method) };
