package integration

import (
	"os"
	"testing"
)

func TestPolicyTestDoesNotPassByASlip(t *testing.T) {
	eachUser(t, func(b *box) {
		b.write(b.work+"/agent.yaml", `version: 1
exec: {allow: [/usr/bin]}
network_policies:
  api:
    binaries: [{path: /usr/bin/curl}]
    endpoints: [{host: api.test, port: 443, protocol: rest, enforcement: enforce, access: read-write}]
tools:
  greet: {description: Greet, argv: [/usr/bin/echo, "{name}"], args: {name: {type: string, enum: [you]}}}
tool_policy:
  servers: [{name: github, url: "https://git.test"}, {name: notes, kind: mcp}]
  rules:
    name: rules
    text: |
      permit (principal, action, resource in Server::"github") when { resource.method == "GET" };
      permit (principal, action, resource == Tool::"read_note");
      permit (principal, action, resource == Tool::"greet");
`)
		test := func(questions ...string) output {
			text := "policy: agent.yaml\ntests:\n"
			for _, question := range questions {
				text += "  - {" + question + ", expect: deny}\n"
			}
			return b.capture(b.sandboxd("policy", "test", b.write(b.work+"/t.yaml", text)))
		}
		for question, want := range map[string]string{
			`server: githb, method: GET, url: "https://git.test/a"`:  `no server is called "githb"`,
			`server: memos, tool: drop_note`:                         `no server is called "memos"`,
			`server: github, method: GET, url: "https://gti.test/a"`: "does not belong to github",
			`server: notes, tool: raed_note`:                         `did you mean "read_note"`,
			`tool: gret, args: {name: you}`:                          `did you mean "greet"`,
			`tool: greet, args: {nane: you}`:                         `did you mean "name"`,
			`host: api.test, method: PSOT, path: /a`:                 `did you mean "POST"`,
			`host: aip.test, method: POST, path: /a`:                 `did you mean "api.test"`,
			`exec: env`:                                              `"/usr/bin/env"`,
			`read: $HOME/notes`:                                      `write "~/notes"`,
		} {
			b.says(test(question), 125, "t.yaml:3", want)
		}
		b.says(test(`server: github, method: PUT, url: "https://git.test/a"`, "server: notes, tool: drop_note", "tool: shell",
			"tool: greet, args: {name: me}", "host: api.test, method: DELETE, path: /a", "host: aip.test", "exec: /opt/x"), 0, "7 passed")
	})
}

func TestRulesOnProgramsFollowLinks(t *testing.T) {
	eachGated(t, func(g *gated) {
		g.must(os.Symlink("/usr/bin", g.outside+"/bin"))
		g.must(os.Symlink("/usr/bin/uname", g.work+"/nickname"))
		g.write(g.work+"/.sandboxd/guardrails/a.cedar", `@reason("Not this one.")
forbid (principal, action == Action::"exec", resource)
when { resource == Program::"`+g.outside+`/bin/id" || resource.name == "nickname" };`)
		g.run("--", "id").prints("").turnedAway("exec", "", "Not this one.")
		g.run("--", "./nickname").prints("").turnedAway("exec", "", "Not this one.")
		g.sh("id").prints("").blocked("exec", "", "/usr/bin/id")
		g.sh("uname").clean().prints("Linux\n")
	})
}
