package runlog

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/records"
)

// These keep each run of a list to about a screen.
const (
	briefItems = 10
	briefLines = 5
	briefRunes = 200
)

// page takes every line, so that no text of a tool's can forge or erase one.
type page struct {
	text    strings.Builder
	whole   bool
	omitted bool // something was left out for brevity
}

func (p *page) line(text string) {
	if !p.whole {
		shortened := fmt.Sprintf("%.*s", briefRunes, text)
		if shortened != text {
			text = shortened + "…"
			p.omitted = true
		}
	}
	p.text.WriteString(records.Printable(text) + "\n")
}

func (p *page) field(label, text string) {
	if text != "" {
		p.line(fmt.Sprintf("%-9s%s", label+":", text))
	}
}

// list writes an indented paragraph, of at most brief lines unless the page is whole.
func (p *page) list(lines []string, brief int) {
	if len(lines) == 0 {
		return
	}
	p.line("")
	for i, text := range lines {
		if i == brief && !p.whole && len(lines) > brief+1 {
			p.line(fmt.Sprintf("    and %d more", len(lines)-brief))
			p.omitted = true
			return
		}
		p.line("    " + text)
	}
}

// Text describes the run for a terminal. Unless whole is set, long lists are cut
// short, and programs and requests are left out.
func (e *Entry) Text(whole bool) string {
	p := &page{whole: whole}
	p.line(e.title())
	p.field("Who", e.who())
	p.field("Session", e.Session)
	p.field("Task", e.Task)
	p.field("Date", e.Started.Local().Format("Mon Jan 2 15:04:05 2006 -0700"))
	if whole {
		p.field("Workdir", e.Workdir)
	}
	p.field("In", e.relative(e.Cwd))
	p.field("Tool", e.Tool)
	p.field("Ended", e.ending())
	p.field("Error", e.Error)
	p.list(e.commandLines(), briefLines)
	p.list(e.changeLines(), briefItems)
	if whole {
		p.list(describeAll(e.Programs, describeProgram), 0)
	}
	p.list(describeAll(e.Connections, describeConnection), briefItems)
	if whole {
		p.list(describeAll(e.Requests, describeRequest), 0)
	}
	p.list(describeAll(e.Approvals, describeApproval), briefItems)
	p.list(describeAll(e.Violations, describeViolation), briefItems)
	notes := e.notes()
	if p.omitted {
		notes = append(notes, "To see it all: sandboxd log "+quote(e.RunID))
	}
	p.list(notes, len(notes))
	return p.text.String()
}

func (e *Entry) title() string {
	title := "run " + e.RunID
	if e.DryRun {
		return title + " (dry run)"
	}
	by := strings.Join(e.UndoneBy, ", ")
	switch undone := e.undoneChanges(); undone {
	case 0:
		return title
	case len(e.Changes):
		return fmt.Sprintf("%s (undone by %s)", title, by)
	default:
		return fmt.Sprintf("%s (%d of %d changes undone by %s)", title, undone, len(e.Changes), by)
	}
}

func (e *Entry) undoneChanges() (count int) {
	for _, c := range e.Changes {
		if c.Undone {
			count++
		}
	}
	return count
}

func (e *Entry) who() string {
	if e.User == "" {
		return e.Agent
	}
	account := e.User + "@" + e.Host
	if e.Agent == "" {
		return account
	}
	return e.Agent + " <" + account + ">"
}

func (e *Entry) ending() string {
	switch {
	case e.ExitCode == nil && e.Running:
		return "not yet"
	case e.isUndo() || e.Applies != "":
		return ""
	case e.ExitCode == nil:
		return "unknown, as sandboxd was killed"
	}
	text := fmt.Sprintf("exit %d", *e.ExitCode)
	if e.Reason != records.Exited {
		text += " (" + string(e.Reason) + ")"
	}
	text += " after " + (time.Duration(e.Usage.WallMS) * time.Millisecond).String()
	if e.Running {
		text += "; processes of it are still running"
	}
	return text
}

// commandLines marks each line, so that a script's cannot pass for one of ours.
func (e *Entry) commandLines() (lines []string) {
	if e.isUndo() {
		return []string{"Undo of " + strings.Join(e.Undoes, ", ")}
	}
	if e.Applies != "" {
		return []string{"Apply of " + e.Applies}
	}
	prompt := "$ "
	for text := range strings.Lines(command(e.Argv)) {
		lines = append(lines, prompt+strings.TrimSuffix(text, "\n"))
		prompt = "> "
	}
	return lines
}

// changeLines puts what could not be saved first, so that a brief list shows it.
func (e *Entry) changeLines() []string {
	var unsaved, saved []string
	isPartlyUndone := e.undoneChanges() < len(e.Changes)
	for _, c := range e.Changes {
		text := e.relative(c.Path)
		if c.isDir {
			text += "/"
		}
		if c.From != "" {
			text = e.relative(c.From) + " -> " + text
		}
		switch {
		case c.Unsaved != "":
			unsaved = append(unsaved, item(string(c.Kind), text, "not saved: "+c.Unsaved))
		case c.Undone && isPartlyUndone:
			saved = append(saved, item(string(c.Kind), text, "undone"))
		default:
			saved = append(saved, item(string(c.Kind), text))
		}
	}
	return slices.Concat(unsaved, saved)
}

func (e *Entry) relative(path string) string {
	if path == e.Workdir {
		return "."
	}
	return strings.TrimPrefix(path, e.Workdir+"/")
}

func (e *Entry) notes() (notes []string) {
	if !e.UndoComplete {
		notes = append(notes, "Not all that it changed can be undone.")
	}
	if e.ExitCode != nil && !e.ActivityComplete {
		notes = append(notes, "It may have done more than is recorded.")
	}
	if e.ExitCode != nil && !e.RecordsComplete {
		notes = append(notes, "It may have been refused more than is recorded.")
	}
	return notes
}

func describeAll[T any](all []T, describe func(T) string) (lines []string) {
	for _, one := range all {
		lines = append(lines, describe(one))
	}
	return lines
}

func describeProgram(a records.Activity) string {
	words := []string{a.Target}
	if len(a.Argv) > 1 {
		words = append(words, a.Argv[1:]...)
	}
	text := command(words)
	if a.ArgvTruncated {
		text += " …"
	}
	return item("ran", text, times(a.Count))
}

func describeConnection(a records.Activity) string {
	var traffic string
	if a.BytesSent+a.BytesReceived > 0 {
		traffic = size(a.BytesSent) + " sent, " + size(a.BytesReceived) + " received"
	}
	return item("connected", a.Target, by(a.Binary), times(a.Count), traffic)
}

func describeRequest(a records.Activity) string {
	status := "no answer"
	if a.Status != 0 {
		status = fmt.Sprint(a.Status)
	}
	return item("requested", a.Operation+" "+a.Target, status, times(a.Count))
}

func describeApproval(a records.Approval) string {
	return item("asked", string(a.Action), strings.TrimSpace(string(a.Outcome)+" "+by(a.By)))
}

func describeViolation(v records.Violation) string {
	verb := "refused"
	if v.Decision == records.Warn {
		verb = "audited"
	}
	return item(verb, v.Operation+" "+v.Target, by(v.Binary), times(v.Count))
}

// item is one line of a list, with those of the remarks that are not empty.
func item(verb, what string, remarks ...string) string {
	text := fmt.Sprintf("%-9s  %s", verb, what)
	remarks = slices.DeleteFunc(remarks, func(remark string) bool { return remark == "" })
	if len(remarks) > 0 {
		text += "  (" + strings.Join(remarks, ", ") + ")"
	}
	return text
}

func by(who string) string {
	if who == "" {
		return ""
	}
	return "by " + who
}

func times(count int) string {
	if count < 2 {
		return ""
	}
	return fmt.Sprint(count, " times")
}

func size(bytes int64) string {
	text := fmt.Sprint(bytes, " B")
	amount := float64(bytes)
	for _, unit := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if amount < 1024 {
			break
		}
		amount /= 1024
		text = fmt.Sprintf("%.1f %s", amount, unit)
	}
	return text
}

func command(argv []string) string { return strings.Join(describeAll(argv, quote), " ") }

// quote writes a word as a shell would need it.
func quote(word string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+=:,@%"
	if word != "" && strings.Trim(word, plain) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
