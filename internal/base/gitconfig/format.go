package gitconfig

import (
	"fmt"
	"strings"
)

// format writes entries so that git reads the same ones back.
func format(entries []entry) []byte {
	inName := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	inValue := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`)
	var text []byte
	var previous string
	for _, e := range entries {
		section, subsection, name := e.parts()
		if strings.Contains(subsection, "\n") {
			continue // only a variable can hold such a key
		}
		header := "[" + section + "]"
		if strings.Count(e.key, ".") > 1 {
			header = "[" + section + ` "` + inName.Replace(subsection) + `"]`
		}
		if header != previous {
			text = fmt.Appendln(text, header)
		}
		previous = header
		if e.bare {
			text = fmt.Appendf(text, "\t%s\n", name)
			continue
		}
		text = fmt.Appendf(text, "\t%s = \"%s\"\n", name, inValue.Replace(e.value))
	}
	return text
}
