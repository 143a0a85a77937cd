package hook

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/strictjson"
)

// maxExclusions bounds the files that one search is told to leave out.
const maxExclusions = 200

func claude() harness {
	return harness{
		name:         "claude",
		before:       "PreToolUse",
		after:        []string{"PostToolUse", "PostToolUseFailure"},
		afterMatcher: "Bash|Write|Edit|MultiEdit|NotebookEdit",
		tools: map[string]tool{
			"Bash":         {shell: &shellTool{background: whenTrue("run_in_background"), keepsDir: true}},
			"Monitor":      {shell: &shellTool{background: always}, judge: claudeWebSocket},
			"Read":         onFile("file_path", (*judge).read),
			"Write":        onFile("file_path", (*judge).write),
			"Edit":         onFile("file_path", (*judge).read, (*judge).write),
			"MultiEdit":    onFile("file_path", (*judge).read, (*judge).write),
			"NotebookEdit": onFile("notebook_path", (*judge).read, (*judge).write),
			"LSP":          onFile("filePath", (*judge).read),
			"Glob":         {judge: claudeGlob},
			"Grep":         {judge: claudeGrep},
			"WebFetch":     {judge: claudeFetch},
			// These only show their input to the user.
			"ReportFindings": {judge: touchesNothing},
			"ExitPlanMode":   {judge: touchesNothing},
			// Its fields are whatever the user's schema calls them.
			"StructuredOutput": {judge: touchesNothing},
		},
		respellings: []respelling{trimSpace, expandHome},
		ownPlaces:   claudePlaces,
		// No decision, as "allow" would skip the user's permission prompt.
		rewrite: func(input strictjson.Object) output { return output{UpdatedInput: input} },
		refuse:  denyPermission,
	}
}

// claudePlaces goes by the transcript, which is CONFIG/projects/PROJECT/SESSION.jsonl.
func claudePlaces(e event) []place {
	projects := filepath.Dir(filepath.Dir(e.Transcript))
	if !filepath.IsAbs(projects) || filepath.Base(projects) != "projects" || !isPlainName(e.Session) {
		return nil
	}
	config := fsrules.Resolve(filepath.Dir(projects))
	projects = fsrules.Resolve(projects)
	project := filepath.Base(filepath.Dir(e.Transcript))
	tmp := fsrules.Resolve(cmp.Or(os.Getenv("CLAUDE_CODE_TMPDIR"), os.TempDir()))
	scratch := filepath.Join(tmp, fmt.Sprint("claude-", os.Getuid()), project, e.Session)
	places := []place{
		{dir: filepath.Join(projects, project, e.Session)},
		{dir: config + "/plans", writable: true},
		{dir: config + "/skills"},
		{dir: config + "/plugins/cache"},
		{dir: scratch + "/tasks"},
		{dir: scratch + "/scratchpad", writable: true},
	}
	// Memory is the repository's, whose top may be above the project. A project's
	// name is its path, with "-" for each "/".
	for name := project; name != ""; name = name[:max(0, strings.LastIndex(name, "-"))] {
		places = append(places, place{dir: filepath.Join(projects, name, "memory"), writable: true})
	}
	return places
}

func claudeGlob(j *judge) error {
	dir, err := j.event.optional("path")
	if err != nil {
		return err
	}
	pattern, err := j.event.required("pattern")
	if err != nil {
		return err
	}
	return j.list(cmp.Or(dir, "."), pattern)
}

// claudeGrep adds globs that leave out what the policy hides. ripgrep heeds the
// last glob that matches, so none of the model's can bring a file back.
func claudeGrep(j *judge) error {
	root, err := j.event.optional("path")
	if err != nil {
		return err
	}
	globs, err := j.event.optional("glob")
	if err != nil {
		return err
	}
	var exclusions []string
	err = j.each(cmp.Or(root, "."), func(j *judge, root string) error {
		unreadable, err := j.search(root)
		if len(unreadable) > maxExclusions {
			j.refuseSearch(unreadable)
			return err
		}
		for _, path := range unreadable {
			exclusions = append(exclusions, exclusion(root, path))
		}
		return err
	})
	if len(exclusions) > 0 {
		j.event.set("glob", strings.TrimSpace(globs+" "+strings.Join(exclusions, " ")))
		j.rewrote = true
		j.note = fmt.Sprintf("sandboxd: the search leaves out what the policy does not let it read (%d in all).\n", len(exclusions))
	}
	return err
}

func claudeFetch(j *judge) error {
	address, err := j.event.required("url")
	if err != nil {
		return err
	}
	return j.fetch(withScheme(address, "http", "https")) // as Claude Code does
}

// claudeWebSocket judges a Monitor that listens to a server in place of a command.
func claudeWebSocket(j *judge) error {
	socket, err := strictjson.ParseObject(j.event.input["ws"], "url")
	if err != nil {
		return fmt.Errorf("the input of Monitor needs a command or a ws: %w", err)
	}
	address, err := socket.Text("url")
	if err != nil {
		return err
	}
	return j.fetch(withScheme(withScheme(address, "ws", "http"), "wss", "https"))
}
