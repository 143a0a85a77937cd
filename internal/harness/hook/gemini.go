package hook

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/strictjson"
)

func gemini() harness {
	return harness{
		name:         "gemini",
		before:       "BeforeTool",
		after:        []string{"AfterTool"},
		afterMatcher: "^(run_shell_command|write_file|replace)$",
		tools: map[string]tool{
			"run_shell_command": {shell: &shellTool{background: whenTrue("is_background")}},
			"read_file":         onFile("file_path", (*judge).read),
			"write_file":        onFile("file_path", (*judge).read, (*judge).write), // it answers with a diff
			"list_directory":    onFile("dir_path", (*judge).read),
			"replace":           {judge: geminiReplace},
			"glob":              {judge: geminiGlob},
			"grep_search":       {judge: geminiGrep},
			"read_many_files":   {judge: geminiReadMany},
			"web_fetch":         {judge: geminiFetch},
			// Gemini CLI keeps these to its own manual and plans.
			"get_internal_docs": {judge: touchesNothing},
			"exit_plan_mode":    {judge: touchesNothing},
		},
		respellings: []respelling{dropMention, fromFileURL, decodePercents},
		ownPlaces:   geminiPlaces,
		rewrite:     func(input strictjson.Object) output { return output{ToolInput: input} },
		refuse:      func(reason string) reply { return reply{Decision: "deny", Reason: reason} },
	}
}

// geminiPlaces goes by the transcript, which is CONFIG/tmp/PROJECT/chats/NAME.
func geminiPlaces(e event) []place {
	chats := filepath.Dir(e.Transcript)
	if !filepath.IsAbs(chats) || filepath.Base(chats) != "chats" || !isPlainName(e.Session) {
		return nil
	}
	project := fsrules.Resolve(filepath.Dir(chats))
	return []place{
		{dir: project + "/tool-outputs"},
		{dir: project + "/memory", writable: true},
		{dir: filepath.Join(project, e.Session, "plans"), writable: true},
		{dir: filepath.Join(project, "../../skills")},
	}
}

func geminiReplace(j *judge) error {
	name, err := j.event.required("file_path")
	if err != nil {
		return err
	}
	// Gemini CLI would search the project for a file whose path ends like this.
	isNew := string(j.event.input["old_string"]) == `""`
	if !isNew && !filepath.IsAbs(name) && !exists(decodePercents(filepath.Join(j.dir(), name))) {
		return fmt.Errorf("there is no %.200q in %q; give the file's whole path", name, j.dir())
	}
	return j.each(name, (*judge).read, (*judge).write)
}

// geminiSearchDir names the directory if the model did not. The search would
// otherwise cover every directory of the workspace, which we are not told.
func geminiSearchDir(j *judge) (string, error) {
	dir, err := j.event.optional("dir_path")
	if dir == "" && err == nil {
		dir = j.dir()
		j.event.set("dir_path", dir)
		j.rewrote = true
	}
	return dir, err
}

func geminiGlob(j *judge) error {
	dir, err := geminiSearchDir(j)
	if err != nil {
		return err
	}
	pattern, err := j.event.required("pattern")
	if err != nil {
		return err
	}
	return j.list(dir, pattern)
}

// geminiGrep refuses a search that would reach a hidden file, as its input has no
// way to leave one out.
func geminiGrep(j *judge) error {
	dir, err := geminiSearchDir(j)
	if err != nil {
		return err
	}
	filter, err := j.event.optional("include_pattern")
	if err != nil {
		return err
	}
	return j.each(dir, func(j *judge, root string) error {
		unreadable, err := j.search(root)
		j.refuseSearch(slices.DeleteFunc(unreadable, func(path string) bool { return !couldMatch(filter, path) }))
		return err
	})
}

func geminiReadMany(j *judge) error {
	j.refuseTool("sandboxd cannot tell which files the patterns will match. Use glob, and then read_file.")
	return nil
}

// geminiFetch finds the URLs as Gemini CLI does: each word with "://" in it.
func geminiFetch(j *judge) error {
	prompt, err := j.event.optional("prompt")
	if err != nil {
		return err
	}
	address, err := j.event.optional("url")
	if err != nil {
		return err
	}
	addresses := slices.DeleteFunc(strings.FieldsFunc(prompt, isJavaScriptSpace), func(word string) bool { return !strings.Contains(word, "://") })
	if address != "" {
		addresses = append(addresses, address)
	}
	for _, address := range addresses {
		if err := j.fetch(address); err != nil {
			return fmt.Errorf("%.200q: %w", address, err)
		}
	}
	return nil
}
