// Requester is a client that the tests run in the sandbox, for the protocols
// that curl does not speak. It is apart from the probe because it links the MCP SDK.
//
//	requester mcp URL TOOL...        list the tools, then call each
//	requester websocket URL STEP...  send frames; see websocket.go
//	requester load URL COUNT WORKERS print requests per second
//	requester send URL METHOD...     print the status of each request
package main

import (
	"context"
	"fmt"
	"os"
)

func main() {
	commands := map[string]func(ctx context.Context, url string, args []string) error{"mcp": callTools, "websocket": sendFrames, "load": load, "send": send}
	if len(os.Args) < 3 || commands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: requester mcp|websocket|load|send URL [ARG...]")
		os.Exit(2)
	}
	if err := commands[os.Args[1]](context.Background(), os.Args[2], os.Args[3:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
