package toolrules

import (
	"fmt"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"github.com/cedar-policy/cedar-go"

	"github.com/sandboxd/sandboxd/policies"
)

// syntaxProblem recovers the position from an error that has only text.
func syntaxProblem(file policies.RuleFile, err error) policies.Problem {
	problem := policies.Problem{File: file.Name, Message: fmt.Sprintf("invalid Cedar: %.300q", err)}
	if m := regexp.MustCompile(`(?s)<input>:(\d+):(\d+):? ?(.*)`).FindStringSubmatch(err.Error()); m != nil {
		problem.Line, _ = strconv.Atoi(m[1])
		problem.Column, _ = strconv.Atoi(m[2])
		problem.Message = fmt.Sprintf("invalid Cedar: %.300s", m[3])
	}
	lines := strings.SplitAfter(file.Text, "\n")
	if problem.Line == 0 || problem.Line > len(lines) {
		// The parser does not place every error, so find how much of the file it takes to cause this one.
		problem.Column = 0
		problem.Line = 1 + sort.Search(len(lines)-1, func(i int) bool {
			_, again := cedar.NewPolicyListFromBytes(file.Name, []byte(strings.Join(lines[:i+1], "")))
			return again != nil && again.Error() == err.Error()
		})
	}
	if line := lines[problem.Line-1]; strings.Contains(line, "?principal") || strings.Contains(line, "?resource") {
		problem.Hint = "templates are not supported"
	}
	return problem
}
