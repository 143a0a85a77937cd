package drafts

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gopkg.in/yaml.v3"

	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

//go:embed examples.yaml
var examplesFile []byte

// Example is Cedar text with blanks to fill in.
type Example struct {
	ID          string `json:"id"`
	For         string `json:"for"` // "policy" or "guardrail"
	Title       string `json:"title"`
	Description string `json:"description"`
	Values      []struct {
		Name        string `json:"name"`
		Label       string `json:"label"`
		Kind        string `json:"kind"` // host, path, hour or name
		Placeholder string `json:"placeholder"`
	} `json:"values"`
	Cedar string `json:"-"`
	// YAML is what the policy itself needs for the rules to take effect.
	YAML string `json:"-"`
}

// Examples lists them all.
var Examples = sync.OnceValue(func() (all []Example) {
	_ = yaml.Unmarshal(examplesFile, &all) // a test shows that it parses
	return all
})

// Filled is an example with its values in place.
type Filled struct {
	Cedar string `json:"cedar"`
	YAML  string `json:"yaml"`
}

// Fill puts values in an example's blanks.
func Fill(id string, values map[string]string) (Filled, error) {
	i := slices.IndexFunc(Examples(), func(e Example) bool { return e.ID == id })
	if i < 0 {
		return Filled{}, Invalid(fmt.Sprintf("there is no example %.80q", id))
	}
	example := Examples()[i]
	var blanks []string
	for _, wanted := range example.Values {
		value, err := spell(wanted.Kind, strings.TrimSpace(values[wanted.Name]))
		if err != nil {
			return Filled{}, Invalid(wanted.Label + " " + err.Error())
		}
		blanks = append(blanks, "${"+wanted.Name+"}", value)
	}
	if len(values) > len(example.Values) {
		return Filled{}, Invalid(fmt.Sprintf("the example takes %d values", len(example.Values)))
	}
	fill := strings.NewReplacer(blanks...).Replace
	return Filled{Cedar: fill(example.Cedar), YAML: fill(example.YAML)}, nil
}

// spell returns a value that means itself between double quotes, in Cedar, in a pattern
// of Cedar's and in YAML alike.
func spell(kind, value string) (string, error) {
	const longest = 500
	switch {
	case value == "":
		return "", Invalid("is needed")
	case len(value) > longest || strings.ContainsAny(value, `"\*`) || records.Printable(value) != value:
		return "", Invalid(`must be short and plain, without ", \ or *`)
	case kind == "hour":
		hour, err := strconv.Atoi(strings.TrimSuffix(value, ":00"))
		if err != nil || hour < 0 || hour > 24 {
			return "", Invalid("is an hour from 0 to 24")
		}
		return strconv.Itoa(hour), nil
	case kind == "host":
		u, _, err := policies.ParseURL("https://" + strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(value), "https://"), "http://"))
		if err != nil || u.Port() != "" || strings.Trim(u.Path, "/") != "" {
			return "", Invalid("is a host's name alone, such as api.example.com")
		}
		return u.Hostname(), nil
	case kind == "path" && !strings.HasPrefix(value, "/"):
		return "", Invalid("starts with /")
	case kind == "path":
		return strings.TrimSuffix(value, "/"), nil
	}
	return value, nil
}
