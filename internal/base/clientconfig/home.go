package clientconfig

import (
	"fmt"
	"strings"
)

// HomeFiles turns settings that yield into the user-level files that mean the
// same, by path from the home directory. As variables they would outrank a
// project's own registry, and send its private names to the user's.
func HomeFiles(settings []Setting) map[string]string {
	files := map[string]string{}
	var pip, uvKeys, uvTables string
	for _, s := range settings {
		switch {
		case strings.HasPrefix(s.Name, npmPrefix):
			files[".npmrc"] += strings.TrimPrefix(s.Name, npmPrefix) + "=" + s.Value + "\n"
		case strings.HasPrefix(s.Name, "PIP_"):
			pip += pipKey(strings.TrimPrefix(s.Name, "PIP_")) + " = " + s.Value + "\n"
		case s.Name == "UV_FIND_LINKS":
			uvKeys += "find-links = ["
			for link := range strings.SplitSeq(s.Value, ",") {
				uvKeys += fmt.Sprintf("%q, ", link)
			}
			uvKeys += "]\n"
		case s.Name == "UV_DEFAULT_INDEX":
			uvTables += uvIndexTable(s.Value) + "default = true\n"
		case s.Name == "UV_INDEX":
			for index := range strings.FieldsSeq(s.Value) {
				uvTables += uvIndexTable(index)
			}
		}
	}
	addOtherClientsFiles(files, settings)
	if pip != "" {
		files[".config/pip/pip.conf"] = "[global]\n" + pip
	}
	if uvKeys+uvTables != "" {
		files[".config/uv/uv.toml"] = uvKeys + uvTables
	}
	return files
}

func uvIndexTable(index string) string {
	url := indexURL(index)
	table := fmt.Sprintf("[[index]]\nurl = %q\n", url)
	if url != index {
		table += fmt.Sprintf("name = %q\n", strings.TrimSuffix(index, "="+url))
	}
	return table
}
