package toolrules

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/x/exp/ast"
)

// maxListItems bounds the lists of a call that rules read. Cedar's sets take
// quadratic time to build from items that a tool has chosen to collide.
const maxListItems = 2048

// arguments is what the rules read of a call's arguments.
type arguments struct {
	read  bool
	names []string // of the members, at any depth
}

// note takes in one condition. Cedar can carry the context anywhere, as in
// "{c: context}.c.args", so every use of it counts as reading the arguments
// but one that plainly picks another member.
func (a *arguments) note(condition ast.IsNode) {
	ast.Inspect(ast.NewNode(condition), func(n ast.IsNode) (descend bool) {
		switch n := n.(type) {
		case ast.NodeTypeHas:
			return a.noteMember(n.StrOpNode)
		case ast.NodeTypeAccess:
			return a.noteMember(n.StrOpNode)
		case ast.NodeTypeRecord:
			// Comparing with a record reads its keys.
			for _, element := range n.Elements {
				a.names = append(a.names, string(element.Key))
			}
		case ast.NodeTypeVariable:
			a.read = a.read || n.Name == "context"
		}
		return true
	})
}

func (a *arguments) noteMember(member ast.StrOpNode) (descend bool) {
	variable, direct := member.Arg.(ast.NodeTypeVariable)
	if direct {
		a.read = a.read || variable.Name == "context" && member.Value == "args"
		return false
	}
	a.names = append(a.names, string(member.Value))
	return true
}

// check refuses arguments that the rules could not judge as a server reads them.
// Many servers ignore the case of a key, and Cedar's "has" does not.
func (a *arguments) check(action Action) error {
	stream := json.NewDecoder(bytes.NewReader(action.Args))
	items := 0
	stream.UseNumber()
	var walk func() error
	walk = func() error {
		token, _ := stream.Token() // the text has been checked
		open, nested := token.(json.Delim)
		for nested && stream.More() {
			if open == '{' {
				token, _ = stream.Token()
				key, _ := token.(string)
				i := slices.IndexFunc(a.names, func(name string) bool { return strings.EqualFold(name, key) })
				if i >= 0 && action.Server != "" && !slices.Contains(a.names, key) {
					return fmt.Errorf("the key %q differs from %q only in letter case", key, a.names[i])
				}
			} else {
				items++
			}
			if items > maxListItems {
				return fmt.Errorf("their lists have more than %d items in all", maxListItems)
			}
			if err := walk(); err != nil {
				return err
			}
		}
		if nested {
			_, _ = stream.Token()
		}
		return nil
	}
	return walk()
}
