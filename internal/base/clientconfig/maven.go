package clientconfig

import (
	"bytes"
	"encoding/xml"
	"io"
	"os"
	"slices"
	"strings"
)

// mavenSettings is the part of settings.xml that says where artifacts come
// from. Servers and properties hold passwords, so they are not in it.
type mavenSettings struct {
	XMLName  xml.Name       `xml:"settings"`
	Mirrors  []mavenMirror  `xml:"mirrors>mirror"`
	Profiles []mavenProfile `xml:"profiles>profile"`
	Active   []string       `xml:"activeProfiles>activeProfile"`
}

type mavenMirror struct {
	ID      string `xml:"id"`
	Of      string `xml:"mirrorOf"`
	URL     string `xml:"url"`
	Blocked string `xml:"blocked,omitempty"`
}

type mavenProfile struct {
	ID                 string            `xml:"id"`
	Activation         *mavenActivation  `xml:"activation"`
	Repositories       []mavenRepository `xml:"repositories>repository"`
	PluginRepositories []mavenRepository `xml:"pluginRepositories>pluginRepository"`
}

// mavenActivation is passed on as it is, for Maven to judge.
type mavenActivation struct {
	Conditions string `xml:",innerxml"`
}

type mavenRepository struct {
	ID        string       `xml:"id"`
	URL       string       `xml:"url"`
	Releases  *mavenPolicy `xml:"releases"`
	Snapshots *mavenPolicy `xml:"snapshots"`
}

type mavenPolicy struct {
	Enabled  string `xml:"enabled,omitempty"`
	Update   string `xml:"updatePolicy,omitempty"`
	Checksum string `xml:"checksumPolicy,omitempty"`
}

func (r *reader) maven() Config {
	user := r.mavenSettings(under(os.Getenv("HOME"), ".m2/settings.xml"))
	// Maven reads this one itself, in the sandbox too.
	var global mavenSettings
	for _, in := range installations("mvn") {
		global = r.mavenSettings(in.dir + "/conf/settings.xml")
		if global.XMLName.Local != "" {
			r.deciding = append(r.deciding, in.link)
			break
		}
	}

	c := Config{Public: Also}
	mirrors := slices.Concat(user.Mirrors, global.Mirrors)
	for _, m := range mirrors {
		if !isTrue(strings.TrimSpace(m.Blocked)) {
			c.addServer(m.URL)
		}
	}
	isMirrored := func(id string) bool {
		return slices.ContainsFunc(mirrors, func(m mavenMirror) bool { return m.covers(id) })
	}
	if isMirrored("central") {
		c.Public = Never
	}
	active := slices.Concat(user.Active, global.Active)
	for _, p := range slices.Concat(user.Profiles, global.Profiles) {
		for _, repository := range slices.Concat(p.Repositories, p.PluginRepositories) {
			if !isMirrored(repository.ID) {
				c.addServer(repository.URL)
			}
		}
		if p.replacesCentral(active) {
			c.Public = Never
		}
	}
	c.Settings = []Setting{user.setting()}
	return c
}

// covers reports whether the mirror stands in for a repository that is on the internet.
func (m mavenMirror) covers(id string) bool {
	names := strings.Split(strings.Join(strings.Fields(m.Of), ""), ",")
	return !slices.Contains(names, "!"+id) && (slices.Contains(names, id) || slices.Contains(names, "*") || slices.Contains(names, "external:*"))
}

// replacesCentral needs both kinds of repository, or plugins still come from there.
func (p mavenProfile) replacesCentral(active []string) bool {
	isCentral := func(r mavenRepository) bool { return r.ID == "central" }
	return slices.Contains(active, p.ID) && slices.ContainsFunc(p.Repositories, isCentral) && slices.ContainsFunc(p.PluginRepositories, isCentral)
}

func (r *reader) mavenSettings(name string) mavenSettings {
	var s mavenSettings
	r.decode(name, unmarshalXML, &s)
	s.Profiles = slices.DeleteFunc(s.Profiles, func(p mavenProfile) bool { return len(p.Repositories)+len(p.PluginRepositories) == 0 })
	s.Active = slices.DeleteFunc(s.Active, func(id string) bool {
		return !slices.ContainsFunc(s.Profiles, func(p mavenProfile) bool { return p.ID == strings.TrimSpace(id) })
	})
	for _, url := range s.urls() {
		*url = r.use(value{expandMavenVariables(strings.TrimSpace(*url)), name})
	}
	return s
}

// unmarshalXML takes any declared encoding for ASCII, which is enough for names and URLs.
func unmarshalXML(data []byte, into any) error {
	decoder := xml.NewDecoder(bytes.NewReader(bytes.ToValidUTF8(data, []byte("?"))))
	decoder.CharsetReader = func(_ string, text io.Reader) (io.Reader, error) { return text, nil }
	return decoder.Decode(into)
}

func expandMavenVariables(text string) string {
	return os.Expand(text, func(name string) string {
		if name == "user.home" {
			return os.Getenv("HOME")
		}
		return os.Getenv(strings.TrimPrefix(name, "env."))
	})
}

func (s mavenSettings) urls() []*string {
	var urls []*string
	for i := range s.Mirrors {
		urls = append(urls, &s.Mirrors[i].URL)
	}
	for _, p := range s.Profiles {
		for _, repositories := range [][]mavenRepository{p.Repositories, p.PluginRepositories} {
			for i := range repositories {
				urls = append(urls, &repositories[i].URL)
			}
		}
	}
	return urls
}

func (s mavenSettings) setting() Setting {
	urls := s.urls()
	if len(urls) == 0 {
		return Setting{Name: MavenSettings}
	}
	for _, url := range urls {
		*url = withoutSecrets(*url)
	}
	text, _ := xml.Marshal(s) // it holds only strings
	return Setting{Name: MavenSettings, Value: string(text)}
}

func namedMaven(repositories []string) []Setting {
	mirror := mavenMirror{ID: "mirror", Of: "central", URL: repositories[0]}
	return []Setting{mavenSettings{Mirrors: []mavenMirror{mirror}}.setting()}
}
