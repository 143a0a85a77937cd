package clientconfig

import (
	"cmp"
	"os"
	"strings"
)

func (r *reader) goSetting(name string) string {
	text := os.Getenv(name)
	if text != "" || os.Getenv("GOENV") == "off" {
		return text
	}
	file := cmp.Or(absolute(os.Getenv("GOENV")), under(configHome(), "go/env"))
	return r.use(r.settings(file)[name])
}

func (r *reader) goProxy() Config {
	c := Config{Missing: "no proxy is named by GOPROXY, go's env file or an installed go"}
	// Without these, go would tell the proxy and the checksum database the names of private modules.
	for _, name := range [...]string{"GOPRIVATE", "GONOPROXY", "GONOSUMDB"} {
		text := r.goSetting(name)
		if text != "" {
			c.Settings = append(c.Settings, Setting{Name: name, Value: text, Private: true})
		}
	}
	// A comma and a bar differ in which errors make go try the next proxy.
	var kept string
	proxies := r.goSetting("GOPROXY")
	if proxies == "" {
		proxies = r.builtInGo("GOPROXY")
	}
	for rest := proxies + ","; rest != ""; {
		end := strings.IndexAny(rest, ",|")
		item := strings.TrimSpace(rest[:end])
		separator := rest[end : end+1]
		rest = rest[end+1:]
		switch {
		case item == "direct" || item == "off":
			rest = "" // go tries nothing after these
		case strings.HasPrefix(item, "file:"):
			kept += item + separator
		case item != "":
			c.Values = append(c.Values, withScheme(item))
			kept += withoutSecrets(withScheme(item)) + separator
		}
	}
	c.Settings = append(c.Settings, Setting{Name: "GOPROXY", Value: strings.TrimRight(kept, ",|")})
	return c
}

// goSumDB reads "NAME[+KEY] [URL]".
func (r *reader) goSumDB() Config {
	var c Config
	words := strings.Fields(r.goSetting("GOSUMDB"))
	if len(words) == 0 {
		words = strings.Fields(r.builtInGo("GOSUMDB"))
	}
	if len(words) == 0 {
		return c
	}
	name, _, _ := strings.Cut(words[0], "+")
	if len(words) > 1 {
		c.Values = []string{withScheme(words[1])}
		words[1] = withoutSecrets(c.Values[0])
	} else if name != "off" {
		c.Values = []string{withScheme(name)}
	}
	c.Settings = []Setting{{Name: "GOSUMDB", Value: strings.Join(words, " ")}}
	return c
}

func withScheme(text string) string {
	if strings.Contains(text, "://") {
		return text
	}
	return "https://" + text
}
