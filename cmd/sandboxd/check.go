package main

import (
	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/workbench/check"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// checkerFlags are the flags of every command that asks a policy questions.
type checkerFlags struct {
	policyFlags
	workdir, task string
}

func (f *checkerFlags) register(cmd *cobra.Command) {
	f.policyFlags.register(cmd)
	f.ceilings.register(cmd)
	cmd.Flags().StringVar(&f.workdir, "workdir", "", "the tool's working `directory` (default: the current one)")
	cmd.Flags().StringVar(&f.task, "task", "", "the user's task, as `text` for rules on context.task")
}

func (f *checkerFlags) checker(checks *policies.Checks) (*check.Checker, error) {
	policy, err := f.load()
	if err == nil {
		policy, err = checks.Extend(policy)
	}
	if err != nil {
		return nil, err
	}
	return check.New(launcher.Spec{Policy: policy, Workdir: f.workdir, Task: f.task})
}

func checkCommand() *cobra.Command {
	var f checkerFlags
	var q policies.Question
	cmd := &cobra.Command{
		Use:   "check [flags] [-- ARG...]",
		Short: "Say whether a policy allows one action; exits 0 for yes and 1 for no",
		Example: "  sandboxd policy check --policy agent.yaml --write /etc/hosts\n" +
			"  sandboxd policy check --policy agent.yaml --binary /usr/bin/curl --host api.github.com --port 443 --method POST --path /gists",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				q.Argv = append([]string{q.Exec}, args...)
			}
			if err := refuseEmpty(cmd, "read", "write", "exec", "binary", "workdir"); err != nil {
				return err
			}
			checker, err := f.checker(&policies.Checks{})
			if err != nil {
				return err
			}
			answer, err := checker.Check(q)
			switch {
			case err != nil:
			case f.json:
				err = printJSON(answer)
			default:
				printf("%s %s\n%s", answer.Decision, records.Printable(answer.Target), records.Explanation(answer.Reason, answer.Fix))
			}
			if err == nil && (answer.Decision == records.Deny || answer.Decision == records.RequiresApproval) {
				return answerNo
			}
			return err
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&q.Read, "read", "", "may the tool read this `path`?")
	flags.StringVar(&q.Write, "write", "", "may the tool write this `path`?")
	flags.StringVar(&q.Exec, "exec", "", "may the tool execute this `path`, with any ARGs?")
	flags.StringVar(&q.Binary, "binary", "", "may the program at this `path` connect to --host and --port?")
	flags.StringArrayVar(&q.Ancestors, "ancestor", nil, "the `path` of a program that started it; repeatable")
	flags.StringVar(&q.Host, "host", "", "a host `name` or address")
	flags.Uint16Var(&q.Port, "port", 0, "a TCP `port`")
	flags.StringVar(&q.Method, "method", "", "may it send a request with this `method` and --path there?")
	flags.StringVar(&q.Path, "path", "", "the request's `path`, with any query")
	flags.StringVar(&q.Body, "body", "", "the request's body, as JSON `text`")
	flags.StringVar(&q.Tool, "tool", "", "may the tool of this `name` be called?")
	flags.StringVar((*string)(&q.Args), "args", "", "its arguments, as a JSON `object`")
	flags.StringVar(&q.Server, "server", "", "the `name` of the MCP server whose tool it is")
	return cmd
}
