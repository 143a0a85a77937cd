package console

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/plan/policyfile"
	"github.com/sandboxd/sandboxd/internal/plan/project"
	"github.com/sandboxd/sandboxd/internal/tools/policydiff"
	"github.com/sandboxd/sandboxd/internal/workbench/console/drafts"
	"github.com/sandboxd/sandboxd/policies"
)

const savePolicyAction = "save policy"

// knownPolicies lists the files that the console may open as policies: those in
// --policies, those that this user's runs had, and those that it has saved.
func (c *Console) knownPolicies() []string {
	files := c.runs().OwnPolicyFiles()
	changes, _ := c.audit.latest() // without it, fewer are known
	for _, change := range changes {
		if change.Action == savePolicyAction {
			files = append(files, change.Target)
		}
	}
	if c.config.Policies != "" {
		entries, _ := os.ReadDir(c.config.Policies)
		for _, entry := range entries {
			if isPolicyName(entry.Name()) {
				files = append(files, filepath.Join(c.config.Policies, entry.Name()))
			}
		}
	}
	slices.Sort(files)
	return slices.DeleteFunc(slices.Compact(files), func(file string) bool {
		// A run's /dev/stdin or /dev/fd/63 would be ours.
		info, err := os.Stat(file)
		return err != nil || !info.Mode().IsRegular() || paths.Within(file, "/dev") || paths.Within(file, "/proc") || !leadsToPolicy(file)
	})
}

func isPolicyName(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return !strings.HasPrefix(name, ".") && (extension == ".yaml" || extension == ".yml" || extension == ".json")
}

// leadsToPolicy keeps a link that a tool has put in a policy's place from showing us, say, a key.
func leadsToPolicy(file string) bool {
	resolved := fsrules.Resolve(file)
	return filepath.Base(resolved) == filepath.Base(file) || isPolicyName(filepath.Base(resolved))
}

// policyPath checks the name of a known policy, or of a new one. A bare name is in the directory for new ones.
func (c *Console) policyPath(name string) (string, error) {
	dir := c.config.policiesDir()
	path := name
	if !filepath.IsAbs(name) {
		path = filepath.Join(dir, name)
	}
	if slices.Contains(c.knownPolicies(), path) {
		return path, nil
	}
	_, missing := os.Lstat(path)
	if missing == nil || filepath.Dir(path) != dir || !isPolicyName(filepath.Base(path)) {
		return "", notFound("%.200q is not a policy that the console knows, nor a free name ending in .yaml in %s; start it with --policies DIR to edit others", name, dir)
	}
	return path, nil
}

func (c *Console) place() drafts.Place { return drafts.Place{Workdir: c.config.Workdir, Home: c.home} }

type listedPolicy struct {
	Path     string `json:"path"`
	Valid    bool   `json:"valid"`
	Writable bool   `json:"writable"`
}

func (c *Console) listPolicies(*http.Request) (any, error) {
	listed := []listedPolicy{}
	for _, path := range c.knownPolicies() {
		d, err := drafts.Read(path)
		if err == nil {
			_, err = d.Load()
		}
		listed = append(listed, listedPolicy{Path: path, Valid: err == nil, Writable: policyfile.Writable(path)})
	}
	return map[string][]listedPolicy{"policies": listed}, nil
}

func (c *Console) readPolicy(r *http.Request) (any, error) {
	path, err := c.policyPath(r.URL.Query().Get("file"))
	if err != nil {
		return nil, err
	}
	return drafts.Read(path)
}

func (c *Console) draftIn(r *http.Request) (drafts.Draft, error) {
	d, err := decode[drafts.Draft](r)
	if err != nil {
		return d, err
	}
	return c.placed(d)
}

// placed lets a draft that is only to be checked go without a name.
func (c *Console) placed(d drafts.Draft) (_ drafts.Draft, err error) {
	d.Path, err = c.policyPath(cmp.Or(d.Path, "unsaved.yaml"))
	return d, err
}

func (c *Console) checkPolicy(r *http.Request) (any, error) {
	d, err := c.draftIn(r)
	if err != nil {
		return nil, err
	}
	return d.Check(c.place()), nil
}

func (c *Console) savePolicy(r *http.Request, record *change) (any, error) {
	d, err := c.draftIn(r)
	if err != nil {
		return nil, err
	}
	if d.Version != "" && !policyfile.Writable(d.Path) {
		return nil, refusal{status: http.StatusForbidden, Message: d.Path + " is read-only to the user who runs the console"}
	}
	report := d.Check(c.place())
	var written []string
	err = project.Trust{State: c.state}.Keeping(d.Path, func() (err error) {
		written, err = d.Save(c.place())
		return err
	})
	if len(written) > 0 {
		record.did(savePolicyAction, d.Path, fmt.Sprintf("%d wider, %d narrower\n%s", len(report.Wider), len(report.Narrower), policydiff.Outline(report.Wider)))
	}
	if err != nil {
		return nil, err
	}
	return drafts.Read(d.Path)
}

func editPolicy(r *http.Request) (any, error) {
	request, err := decode[struct {
		policies.Edit
		Text string `json:"text"`
	}](r)
	if err != nil {
		return nil, err
	}
	text, err := request.Apply(policies.Source{Name: "the policy", Text: []byte(request.Text)})
	if err != nil {
		return nil, badRequest("%v", err)
	}
	return map[string]string{"text": string(text)}, nil
}

func listPresets(*http.Request) (any, error) {
	presets, err := policies.Presets()
	return map[string][]policies.Preset{"presets": presets}, err
}

func (c *Console) compose(r *http.Request) (any, error) {
	request, err := decode[struct {
		Base    string   `json:"base"`
		Presets []string `json:"presets"`
	}](r)
	if err != nil {
		return nil, err
	}
	base, err := c.sourceName(cmp.Or(request.Base, "strict"))
	if err != nil {
		return nil, err
	}
	text, err := policies.Compose(base, request.Presets...)
	return map[string]string{"text": string(text)}, err
}

// sourceName checks that a name is a preset's, or a known policy's.
func (c *Console) sourceName(name string) (string, error) {
	if _, err := policies.Presets(name); err == nil {
		return name, nil
	}
	return c.policyPath(name)
}

func listExamples(*http.Request) (any, error) {
	return map[string][]drafts.Example{"examples": drafts.Examples()}, nil
}

func fillExample(r *http.Request) (any, error) {
	values, err := decode[map[string]string](r)
	if err != nil {
		return nil, err
	}
	return drafts.Fill(r.PathValue("id"), values)
}
