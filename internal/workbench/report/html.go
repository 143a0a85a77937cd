package report

import (
	"bufio"
	"crypto/sha256"
	"encoding/base64"
	"html"
	"io"

	"github.com/sandboxd/sandboxd/records"
)

const style = `
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 80rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2rem 0 .5rem; font-size: 1.15rem }
section { overflow-x: auto }
table { width: 100%; border-collapse: collapse }
th, td { padding: .3rem 1rem .3rem 0; text-align: left; vertical-align: top }
th { text-transform: capitalize }
tbody { border-top: 1px solid #8885 }
td, pre, summary { font: 13px/1.45 ui-monospace, monospace; white-space: pre-wrap; overflow-wrap: anywhere; unicode-bidi: isolate }
td { min-width: 6ch }
td.fixed { white-space: pre }
.detail td { padding: 0 0 .3rem 1.5rem; opacity: .75 }
.note { margin: .4rem 0; padding: .3rem .7rem; border-left: 4px solid #d90; background: #d902 }
.deny { color: light-dark(#b00, #f88) }
.allow { color: light-dark(#060, #7d7) }
.held { color: light-dark(#850, #fc6) }
pre { padding: .7rem; background: #8882 }
summary { cursor: pointer; padding: .2rem 0 }
`

// markup is HTML of our own. A literal converts to it and a string variable
// does not, so a record's text cannot reach the page unescaped by mistake.
type markup string

// page is used instead of html/template, whose initialisation and effect on
// the linker every launch would pay for.
type page struct{ out *bufio.Writer }

// put writes text, as text, between two pieces of markup.
func (p page) put(before markup, text string, after markup) {
	// Printable also shows the characters that would reorder or hide a name.
	_, _ = p.out.WriteString(string(before) + html.EscapeString(records.Printable(text)) + string(after)) // Flush has the error
}

func (p page) tag(m markup) { p.put(m, "", "") }

// WriteHTML writes the report as one page that runs and loads nothing.
func (r *Report) WriteHTML(w io.Writer) error {
	p := page{bufio.NewWriter(w)}
	digest := sha256.Sum256([]byte(style))
	p.tag("<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n")
	p.put(`<meta http-equiv="Content-Security-Policy" content="default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'sha256-`,
		base64.StdEncoding.EncodeToString(digest[:]), "'\">\n")
	p.tag(`<meta name="viewport" content="width=device-width, initial-scale=1">` + "\n<title>sandboxd report</title>\n<style>" + style + "</style>\n")
	p.put("<h1>sandboxd report</h1>\n<p>", r.headline(), "</p>\n")
	for _, note := range r.Notes {
		p.put(`<p class="note">`, note, "</p>\n")
	}
	for _, t := range r.tables() {
		p.table(t)
	}
	if len(r.Policies) > 0 {
		p.tag("<h2>Policies</h2>\n")
	}
	for _, policy := range r.Policies {
		p.put("<details><summary>", policy.title(), "</summary><pre>")
		for _, line := range policy.lines() {
			p.put("", line, "\n")
		}
		p.tag("</pre></details>\n")
	}
	p.tag("</html>\n")
	return p.out.Flush()
}

func (p page) table(t table) {
	p.put("<h2>", t.title, "</h2>\n<section><table><thead><tr>")
	for _, column := range t.columns {
		p.put("<th>", column, "</th>")
	}
	p.tag("</tr></thead>\n")
	for _, row := range t.rows {
		p.tag("<tbody><tr>")
		for i, cell := range row.cells {
			p.put(cellTag(t.columns[i], cell), cell, "</td>")
		}
		p.tag("</tr>")
		for _, detail := range row.details {
			p.put(`<tr class="detail"><td colspan="7">`, detail, "</td></tr>")
		}
		p.tag("</tbody>\n")
	}
	p.tag("</table></section>\n")
}

func cellTag(column, text string) markup {
	if column == "decision" || column == "outcome" {
		switch text {
		case "deny", "denied":
			return `<td class="fixed deny">`
		case "allow", "approved", "remembered":
			return `<td class="fixed allow">`
		case "warn", "requires_approval", "pending":
			return `<td class="fixed held">`
		}
	}
	// Short cells stay whole, or one long path would squeeze them to a few letters.
	if len(text) <= 24 {
		return `<td class="fixed">`
	}
	return "<td>"
}
