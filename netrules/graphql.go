package netrules

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/lexer"
	"github.com/vektah/gqlparser/v2/parser"

	"github.com/sandboxd/sandboxd/internal/base/strictjson"
	"github.com/sandboxd/sandboxd/policies"
)

const (
	maxGraphQLTokens = 100_000
	maxGraphQLDepth  = 128
)

// graphQLKeys are the parameters that choose the operation.
var graphQLKeys = [...]string{"query", "operationName", "extensions", "id", "documentId", "queryId"}

// operation is a GraphQL operation, with the real names of its root fields.
type operation policies.Operation

func (op operation) matches(r *rule, deny bool) bool {
	if r.Type != op.Type {
		return false
	}
	if r.Name != "" && !r.name.match(op.Name) {
		return false
	}
	return len(r.Fields) == 0 || holds(op.Fields, r.fields.match, deny)
}

func (operation) readBy(p policies.Protocol) bool { return p == policies.GraphQL }

func (op operation) allowing() policies.Rule { return policies.Rule{Operation: policies.Operation(op)} }

func (op operation) String() string { return fmt.Sprintf("the GraphQL %.300s", op.allowing()) }

func graphQLActions(e *policies.Endpoint, plain httpAction, body []byte) ([]action, error) {
	inURL, err := parametersInURL(plain)
	switch {
	case err != nil:
		return nil, err
	case plain.method == "GET" && body == nil:
		return requestedOperations(e, inURL)
	case plain.method != "POST":
		return nil, errors.New("GraphQL takes a POST, or a GET without a body")
	}
	batch, err := strictjson.Batch(body)
	if err != nil {
		return nil, err
	}
	var all []action
	for _, item := range batch {
		parameters, err := parametersInBody(item)
		if err != nil {
			return nil, err
		}
		operations, err := requestedOperations(e, parameters)
		if err != nil {
			return nil, err
		}
		all = append(all, operations...)
	}
	return all, nil
}

func parametersInURL(plain httpAction) (map[string]string, error) {
	parameters := map[string]string{}
	for key, values := range plain.query {
		for _, known := range graphQLKeys {
			if !strings.EqualFold(key, known) {
				continue
			}
			// Servers differ on which they would take.
			if key != known || len(values) > 1 || plain.method != "GET" {
				return nil, fmt.Errorf("the parameter %.80q is repeated, in other letter case, or in the URL of a POST", key)
			}
			parameters[key] = values[0]
		}
	}
	return parameters, nil
}

func parametersInBody(item []byte) (map[string]string, error) {
	object, err := strictjson.ParseObject(item, graphQLKeys[:]...)
	if err != nil {
		return nil, err
	}
	parameters := map[string]string{}
	for _, key := range graphQLKeys {
		switch {
		case key != "extensions":
			parameters[key], err = object.Text(key)
			if err != nil {
				return nil, err
			}
		case object.Has(key):
			parameters[key] = string(object[key]) // as JSON, which is how a URL carries it
		}
	}
	return parameters, nil
}

// requestedOperations returns every operation that a server might run: the
// query, and whatever an id beside it stands for.
func requestedOperations(e *policies.Endpoint, parameters map[string]string) (all []action, err error) {
	hash, err := persistedHash(parameters["extensions"])
	if err != nil {
		return nil, err
	}
	if query := parameters["query"]; query != "" {
		op, err := parseOperation(query, parameters["operationName"])
		if err != nil {
			return nil, err
		}
		if sum := sha256.Sum256([]byte(query)); strings.EqualFold(hash, hex.EncodeToString(sum[:])) {
			hash = ""
		}
		all = append(all, op)
	}
	for _, id := range [...]string{hash, parameters["id"], parameters["documentId"], parameters["queryId"]} {
		if op, ok := e.GraphQLPersistedQueries[id]; ok && e.PersistedQueries == "allow_registered" {
			all = append(all, operation(op))
		} else if id != "" {
			return nil, fmt.Errorf("the persisted query %.80q needs persisted_queries: allow_registered and an item in graphql_persisted_queries", id)
		}
	}
	if all == nil {
		return nil, errors.New("it has no query")
	}
	return all, nil
}

func persistedHash(extensions string) (string, error) {
	if extensions == "" {
		return "", nil
	}
	if err := strictjson.Check([]byte(extensions)); err != nil {
		return "", err
	}
	outer, err := strictjson.ParseObject([]byte(extensions), "persistedQuery")
	if err != nil || !outer.Has("persistedQuery") {
		return "", err
	}
	inner, err := strictjson.ParseObject(outer["persistedQuery"], "sha256Hash")
	if err != nil {
		return "", err
	}
	return inner.Text("sha256Hash")
}

// nestsTooDeep spares the parser, which recurses: 64 KiB of "[" would cost the
// supervisor tens of megabytes of stack.
func nestsTooDeep(query string) bool {
	tokens := lexer.New(&ast.Source{Input: query})
	for depth := 0; depth <= maxGraphQLDepth; {
		switch token, err := tokens.ReadToken(); {
		case err != nil || token.Kind == lexer.EOF:
			return false // the parser stops there too
		case token.Kind == lexer.BraceL || token.Kind == lexer.BracketL:
			depth++
		case token.Kind == lexer.BraceR || token.Kind == lexer.BracketR:
			depth = max(depth-1, 0)
		}
	}
	return true
}

func parseOperation(query, name string) (operation, error) {
	if nestsTooDeep(query) {
		return operation{}, fmt.Errorf("its query is nested more than %d deep", maxGraphQLDepth)
	}
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: query}, maxGraphQLTokens)
	if err != nil {
		return operation{}, errors.New("its query is not valid GraphQL") // the parser's message would quote it
	}
	var chosen *ast.OperationDefinition
	for _, op := range document.Operations {
		if name == "" || op.Name == name {
			if chosen != nil {
				return operation{}, errors.New("operationName must pick exactly one of its operations")
			}
			chosen = op
		}
	}
	if chosen == nil {
		return operation{}, errors.New("its query has no such operation")
	}
	walk := rootFields{fragments: map[string]ast.SelectionSet{}, finished: map[string]bool{}}
	for _, fragment := range document.Fragments {
		if _, repeated := walk.fragments[fragment.Name]; repeated {
			return operation{}, fmt.Errorf("the fragment %.80q is defined twice", fragment.Name)
		}
		walk.fragments[fragment.Name] = fragment.SelectionSet
	}
	walk.add(chosen.SelectionSet)
	if walk.fields == nil {
		walk.err = cmp.Or(walk.err, errors.New("its operation selects nothing"))
	}
	slices.Sort(walk.fields)
	return operation{Type: string(chosen.Operation), Name: chosen.Name, Fields: slices.Compact(walk.fields)}, walk.err
}

// rootFields expands each fragment once, so nested spreads cannot multiply the work.
type rootFields struct {
	fragments map[string]ast.SelectionSet
	finished  map[string]bool // false while it is being expanded
	fields    []string
	err       error
}

func (w *rootFields) add(selections ast.SelectionSet) {
	for _, selection := range selections {
		switch s := selection.(type) {
		case *ast.Field:
			w.fields = append(w.fields, s.Name)
		case *ast.InlineFragment:
			w.add(s.SelectionSet)
		case *ast.FragmentSpread:
			inner, defined := w.fragments[s.Name]
			if finished, begun := w.finished[s.Name]; !defined || begun && !finished {
				w.err = fmt.Errorf("the fragment %.80q is missing or contains itself", s.Name)
			} else if !begun {
				w.finished[s.Name] = false
				w.add(inner)
				w.finished[s.Name] = true
			}
		}
	}
}
