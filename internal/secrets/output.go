package secrets

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/policies"
)

const (
	// defaultLifetime is for a value whose expiry neither the policy nor the command gives.
	defaultLifetime = 5 * time.Minute
	longestLifetime = 365 * 24 * time.Hour
)

// answer is a command's output, if that is a JSON object.
type answer map[string]json.RawMessage

// parseOutput returns the values that a command printed, and how long they last from now.
func parseOutput(output []byte, credentials []policies.Credential, now time.Time) (Store, time.Duration, error) {
	text := trimValue(string(output))
	var object answer
	if strings.HasPrefix(text, "{") && json.Unmarshal([]byte(text), &object) != nil {
		return nil, 0, errors.New("printed JSON that is not valid")
	}
	lifetimes, err := object.lifetimes(now)
	if err != nil {
		return nil, 0, err
	}
	values := Store{}
	for _, c := range credentials {
		value := text
		if object != nil || c.JSONField != "" {
			value, err = object.value(c.JSONField)
		}
		switch {
		case err != nil:
			return nil, 0, err
		case value == "":
			return nil, 0, errors.New("printed nothing")
		case !isOneLine(value):
			return nil, 0, fmt.Errorf("must print a value of one line, of at most %d bytes", maxValueBytes)
		}
		values[c.Name] = value
		if c.Lifetime > 0 {
			lifetimes = append(lifetimes, c.Lifetime)
		}
	}
	if lifetimes == nil {
		return values, defaultLifetime, nil
	}
	if slices.Min(lifetimes) < policies.ShortestLifetime {
		return nil, 0, errors.New("printed a value that has expired")
	}
	return values, slices.Min(lifetimes), nil
}

// text returns a field that is a string, or "".
func (a answer) text(field string) (text string) {
	_ = json.Unmarshal(a[field], &text)
	return text
}

func (a answer) value(field string) (string, error) {
	value := a.text(field)
	if field == "" {
		value = cmp.Or(a.text("token"), a.text("access_token"))
	}
	if value == "" {
		return "", fmt.Errorf("printed no JSON object with the string %q", cmp.Or(field, "token"))
	}
	return value, nil
}

// lifetimes returns what each of the fields that give an expiry leaves of the value's life.
func (a answer) lifetimes(now time.Time) (all []time.Duration, err error) {
	for _, field := range [...]string{"expires_in", "expires_at", "Expiration"} {
		written := cmp.Or(a.text(field), string(a[field]))
		if written == "" || written == "null" {
			continue
		}
		seconds, notSeconds := strconv.ParseFloat(written, 64)
		moment, notMoment := time.Parse(time.RFC3339, written)
		switch {
		case notMoment == nil:
			seconds = moment.Sub(now).Seconds()
		case notSeconds != nil:
			return nil, fmt.Errorf("printed an %s that is neither seconds nor an RFC 3339 time", field)
		case field != "expires_in":
			seconds -= float64(now.Unix())
		}
		seconds = min(max(seconds, 0), longestLifetime.Seconds())
		all = append(all, time.Duration(seconds*float64(time.Second)))
	}
	return all, nil
}
