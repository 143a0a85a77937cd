package policies

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"
)

// ApprovalMode says what needs a person's approval.
type ApprovalMode string

// The modes, from the one that asks least.
const (
	AskRules  ApprovalMode = "rules"
	AskWrites ApprovalMode = "ask_writes"
	AskAll    ApprovalMode = "ask_all"
)

// Approvals is the approvals section. Its zero values are the defaults.
type Approvals struct {
	Mode       ApprovalMode
	Wait       time.Duration
	Classifier []string
	Notify     []string // is run for each new question
}

// Patience returns Wait, or its default.
func (a Approvals) Patience() time.Duration { return cmp.Or(a.Wait, 5*time.Minute) }

func (l *layer) readApprovals(s *section) {
	classifier := s.get("classifier").require()
	notify := s.get("notify").require()
	l.Approvals = Approvals{
		Mode:       ApprovalMode(s.get("mode").require().word(string(AskRules), string(AskWrites), string(AskAll))),
		Wait:       quantity(s.get("wait"), ParseDuration),
		Classifier: readUnconfinedCommand("classifier", classifier),
		Notify:     readUnconfinedCommand("notify", notify),
	}
	l.classifierAt = classifier.at
	l.notifyAt = notify.at
	s.close()
}

// readUnconfinedCommand lets no PATH or workdir choose the program.
func readUnconfinedCommand(key string, v value) (command []string) {
	for _, item := range v.list() {
		command = append(command, item.scalar(maxTextBytes))
	}
	if v.isList() && (command == nil || !filepath.IsAbs(command[0])) {
		v.fail(key+" must start with a program's absolute path", "")
	}
	return command
}

func (l *layer) addApprovals(more *layer) Problems {
	a := &l.Approvals
	modes := []ApprovalMode{AskRules, AskWrites, AskAll}
	if slices.Index(modes, more.Approvals.Mode) > slices.Index(modes, a.Mode) {
		a.Mode = more.Approvals.Mode
	}
	tighten(&a.Wait, more.Approvals.Wait)
	return slices.Concat(
		agreeOnCommand("classifier", &a.Classifier, more.Approvals.Classifier, more.classifierAt),
		agreeOnCommand("notify", &a.Notify, more.Approvals.Notify, more.notifyAt))
}

func agreeOnCommand(key string, have *[]string, next []string, at position) Problems {
	if *have == nil {
		*have = next
	}
	if next != nil && !slices.Equal(next, *have) {
		return Problems{at.problem("an earlier policy has another "+key, "set it in one file only")}
	}
	return nil
}
