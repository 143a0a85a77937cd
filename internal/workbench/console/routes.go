package console

import (
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/version"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
	"github.com/sandboxd/sandboxd/internal/workbench/console/runindex"
)

// route is one row of the table in docs/console-api.md.
type route struct {
	pattern    string
	parameters string // those that its query may have
	handle     handler
}

const (
	filterParameters = "q agent session workdir only since"
	pageParameters   = " offset limit"
)

func (c *Console) table() []route {
	changes := c.audit.recorded
	return []route{
		{"GET /api/about", "", c.about},
		{"GET /api/pulse", "", c.pulse},
		{"GET /api/changes", "", c.listChanges},

		{"GET /api/overview", filterParameters, c.overview},
		{"GET /api/filters", "", c.filters},
		{"GET /api/runs", filterParameters + pageParameters, c.listRuns},
		{"GET /api/runs/{key}", "", c.showRun},
		{"GET /api/runs/{key}/timeline", pageParameters, c.showTimeline},
		{"GET /api/runs/{key}/files", "q" + pageParameters, c.listFiles},
		{"GET /api/runs/{key}/diff", "path", c.showDiff},
		{"POST /api/runs/{key}/undo", "", changes(c.undo)},

		{"GET /api/sessions", "", listSessions},
		{"DELETE /api/sessions/{name}", "", changes(stopSession)},
		{"POST /api/sessions/{name}/grants", "", changes(grantToSession)},
		{"GET /api/approvals", "", c.listApprovals},
		{"POST /api/approvals/{id}", "", changes(c.decide)},

		{"GET /api/policies", "", c.listPolicies},
		{"GET /api/policy", "file", c.readPolicy},
		{"PUT /api/policy", "", changes(c.savePolicy)},
		{"POST /api/policy/check", "", c.checkPolicy},
		{"POST /api/policy/edit", "", editPolicy},
		{"POST /api/policy/test", "", c.testDraft},
		{"POST /api/tests", "policy workdir", c.testFile},
		{"GET /api/presets", "", listPresets},
		{"POST /api/presets/compose", "", c.compose},
		{"GET /api/examples", "", listExamples},
		{"POST /api/examples/{id}", "", fillExample},

		{"GET /api/guardrails", "workdir", c.listGuardrails},
		{"POST /api/guardrails/check", "", checkGuardrail},
		{"PUT /api/guardrails/{name}", "workdir", changes(c.saveGuardrail)},
		{"DELETE /api/guardrails/{name}", "workdir version", changes(c.deleteGuardrail)},
	}
}

func (c *Console) routes() http.Handler {
	mux := http.NewServeMux()
	for _, route := range c.table() {
		mux.Handle(route.pattern, route.checkingParameters())
	}
	mux.HandleFunc("GET /{$}", servePage)
	mux.Handle("GET /assets/{file}", http.FileServerFS(assets))
	mux.Handle("/", handler(func(r *http.Request) (any, error) {
		return nil, notFound("there is no route %s %.200s; docs/console-api.md lists them", r.Method, r.URL.Path)
	}))
	return mux
}

// checkingParameters keeps a misspelt filter from being passed over.
func (r route) checkingParameters() handler {
	return func(request *http.Request) (any, error) {
		for name, values := range request.URL.Query() {
			if !slices.Contains(strings.Fields(r.parameters), name) || len(values) > 1 {
				return nil, badRequest("the parameter %.80q is unknown or repeated", name)
			}
		}
		return r.handle(request)
	}
}

// The built files are committed, so that Go alone builds sandboxd. Their source is in web/.
//
//go:embed assets
var assets embed.FS

// servePage lets the page run our one script and nothing else. The editor writes its own
// style sheet, for which it needs the nonce, and draws its marks as data.
func servePage(w http.ResponseWriter, _ *http.Request) {
	page, _ := assets.ReadFile("assets/index.html") // embedded, so it exists
	nonce := rand.Text()
	w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-"+nonce+"'; img-src 'self' data:; "+
		"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = w.Write([]byte(strings.ReplaceAll(string(page), "STYLE_NONCE", nonce)))
}

func (c *Console) about(r *http.Request) (any, error) {
	who, err := peerOf(r)
	return map[string]any{
		"version": version.String(), "user": who.name, "read_only": isReadOnly(r),
		"workdir": c.config.Workdir, "policies_dir": c.config.policiesDir(), "home": c.home,
	}, err
}

// pulse is what the page polls, to learn whether anything else is worth fetching again.
type pulse struct {
	runindex.Status
	Loading bool `json:"loading"`
	Waiting int  `json:"waiting"`
	// Approvals changes whenever their list does.
	Approvals string `json:"approvals"`
}

func (c *Console) pulse(*http.Request) (any, error) {
	p := pulse{Status: c.runs().Status(), Loading: !c.loaded.Load()}
	sum := sha256.New()
	for _, e := range approvals.List(c.state) {
		fmt.Fprintln(sum, e.ID, e.State)
		if e.State == approvals.Pending {
			p.Waiting++
		}
	}
	p.Approvals = fmt.Sprintf("%.8x", sum.Sum(nil))
	return p, nil
}
