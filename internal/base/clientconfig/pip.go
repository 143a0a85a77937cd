package clientconfig

import (
	"cmp"
	"maps"
	"os"
	"strings"
)

func pipIndexes(options map[string]value) indexes {
	return indexes{
		main:    options["index-url"],
		extra:   options["extra-index-url"].words(),
		links:   options["find-links"].words(),
		noIndex: isTrue(options["no-index"].text),
	}
}

// pipOptions returns what `pip install` would take: a variable outranks a
// command's section in any file, and that outranks [global].
func (r *reader) pipOptions() map[string]value {
	sections := r.pipSections()
	options := map[string]value{}
	for _, name := range [...]string{"global", "index", "wheel", "download", "install"} {
		maps.DeleteFunc(sections[name], func(_ string, v value) bool { return v.text == "" })
		maps.Copy(options, sections[name])
	}
	for _, variable := range os.Environ() {
		name, text, _ := strings.Cut(variable, "=")
		key, found := strings.CutPrefix(name, "PIP_")
		if found && text != "" {
			options[pipKey(key)] = value{text: text}
		}
	}
	return options
}

// pipSections reads pip's files, from the weakest to the strongest.
func (r *reader) pipSections() pipSections {
	sections := pipSections{}
	chosen := absolute(os.Getenv("PIP_CONFIG_FILE"))
	if chosen == os.DevNull {
		return sections
	}
	var files []string
	for _, dir := range configDirs() {
		files = append(files, under(dir, "pip/pip.conf"))
	}
	files = append(files, "/etc/pip.conf")
	_, err := os.Stat(chosen)
	if err != nil {
		files = append(files, under(os.Getenv("HOME"), ".pip/pip.conf"), under(configHome(), "pip/pip.conf"))
	}
	for _, file := range files {
		sections.add(file, r.text(file))
	}
	// This one is not listed as consulted: a tool may remake a project's environment.
	site := under(cmp.Or(os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")), "pip.conf")
	sections.add(site, r.read(site))
	sections.add(chosen, r.text(chosen))
	return sections
}

type pipSections map[string]map[string]value

// add reads the format of Python's configparser, in which a line that is
// indented further than its key continues the value.
func (s pipSections) add(file, text string) {
	var section, key string
	keyIndent := 0
	for line := range strings.Lines(text) {
		content := strings.TrimSpace(line)
		indent := strings.Index(line, content)
		delimiter := strings.IndexAny(content, "=:")
		switch {
		case content == "" || content[0] == '#' || content[0] == ';':
		case key != "" && indent > keyIndent:
			s.set(section, key, value{strings.TrimSpace(s[section][key].text + " " + content), file})
		case content[0] == '[':
			section, _, _ = strings.Cut(content[1:], "]")
			key = ""
		case delimiter > 0:
			key = pipKey(content[:delimiter])
			keyIndent = indent
			s.set(section, key, value{strings.TrimSpace(content[delimiter+1:]), file})
		}
	}
}

func (s pipSections) set(section, key string, v value) {
	if s[section] == nil {
		s[section] = map[string]value{}
	}
	s[section][key] = v
}

func pipKey(name string) string {
	name = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")
	name = strings.TrimPrefix(name, "--")
	if name == "pypi-url" {
		return "index-url"
	}
	return name
}
