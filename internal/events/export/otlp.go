package export

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/version"
	"github.com/sandboxd/sandboxd/records"
)

// These follow OTLP's JSON encoding: ids are hexadecimal, and 64-bit numbers are texts.

type attribute struct {
	Key   string `json:"key"`
	Value object `json:"value"`
}

// attributesOf takes what encoding/json has decoded, and puts a prefix before each key.
func attributesOf(prefix string, values map[string]any) (all []attribute) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if value := values[key]; value != nil && value != "" {
			all = append(all, attribute{prefix + key, valueOf(value)})
		}
	}
	return all
}

func valueOf(value any) object {
	switch v := value.(type) {
	case string:
		return object{"stringValue": v}
	case bool:
		return object{"boolValue": v}
	case json.Number:
		if _, err := v.Int64(); err != nil {
			return object{"stringValue": v.String()}
		}
		return object{"intValue": v.String()}
	case []any:
		items := []object{}
		for _, item := range v {
			items = append(items, valueOf(item))
		}
		return object{"arrayValue": object{"values": items}}
	case map[string]any:
		return object{"kvlistValue": object{"values": append([]attribute{}, attributesOf("", v)...)}}
	}
	return object{}
}

// attributes are the record's fields, and those of its run, each after "sandboxd.".
func (e Event) attributes() []attribute {
	fields := map[string]any{"user": e.run.user, "agent": e.run.agent, "workdir": e.run.workdir, "policy_sha256": e.run.policySHA256}
	text, _ := json.Marshal(e.whole()) // it has just been decoded
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&fields)
	delete(fields, "time")
	return attributesOf("sandboxd.", fields)
}

func nanoseconds(t time.Time) string { return strconv.FormatInt(max(t.UnixNano(), 0), 10) }

func (e Event) logRecord() object {
	const info, warn = 9, 13
	severity, word := info, "INFO"
	if e.Violation != nil {
		severity, word = warn, "WARN"
	}
	return object{
		"timeUnixNano": nanoseconds(e.Time), "severityNumber": severity, "severityText": word, "eventName": "sandboxd." + e.Type,
		"body": valueOf(e.message()), "attributes": e.attributes(), "traceId": e.run.traceID, "spanId": e.run.spanID,
	}
}

func (e Event) span() object {
	const internal, failed = 1, 2
	span := object{
		"traceId": e.run.traceID, "spanId": e.run.spanID, "parentSpanId": e.run.parentSpanID, "name": "sandboxd run", "kind": internal,
		"startTimeUnixNano": nanoseconds(e.run.began), "endTimeUnixNano": nanoseconds(e.Time),
		"attributes": append(e.attributes(), attributesOf("process.", object{"command": e.run.program})...),
	}
	if e.End.ExitCode != 0 || e.End.Reason != records.Exited {
		span["status"] = object{"code": failed, "message": e.message()}
	}
	return span.filled()
}

// Logs returns an OTLP request that has a log record for each event.
func Logs(events ...Event) any {
	return request(events, "resourceLogs", "scopeLogs", "logRecords", Event.logRecord)
}

// Spans returns an OTLP request that has a span for each run that ends among the events, or nil.
func Spans(events ...Event) any {
	ends := slices.DeleteFunc(slices.Clone(events), func(e Event) bool { return e.End == nil })
	if len(ends) == 0 {
		return nil
	}
	return request(ends, "resourceSpans", "scopeSpans", "spans", Event.span)
}

// request has a resource for each host.
func request(events []Event, resourcesKey, scopesKey, itemsKey string, item func(Event) object) object {
	byHost := map[string][]object{}
	for _, e := range events {
		byHost[e.run.host] = append(byHost[e.run.host], item(e))
	}
	var resources []object
	for _, host := range slices.Sorted(maps.Keys(byHost)) {
		resources = append(resources, object{
			"resource": object{"attributes": attributesOf("", object{"service.name": "sandboxd", "host.name": host})},
			scopesKey:  []object{{"scope": object{"name": "sandboxd", "version": version.String()}, itemsKey: byHost[host]}},
		})
	}
	return object{resourcesKey: resources}
}
