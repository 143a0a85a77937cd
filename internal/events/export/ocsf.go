package export

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/version"
	"github.com/sandboxd/sandboxd/records"
)

const ocsfVersion = "1.8.0"

// OCSF's numbers for its classes, and for what did not fit one of an enumeration's values.
const (
	fileActivity     = 1001
	processActivity  = 1007
	detectionFinding = 2004
	networkActivity  = 4001
	httpActivity     = 4002
	apiActivity      = 6003

	other = 99
)

// object is part of an OCSF event.
type object map[string]any

// filled leaves out the texts that are empty, which OCSF would take for values.
func (o object) filled() object {
	maps.DeleteFunc(o, func(_ string, value any) bool { return value == "" })
	return o
}

// OCSF returns the event in the Open Cybersecurity Schema Framework. The record is under "unmapped".
func (e Event) OCSF() any {
	actor := object{"app_name": cmp.Or(e.run.agent, "sandboxd")}
	if e.run.user != "" {
		actor["user"] = object{"name": e.run.user}
	}
	if e.Session != "" {
		actor["session"] = object{"uid": e.Session}
	}
	o := object{
		"time": e.Time.UnixMilli(), "severity_id": 1, "message": e.message(), "unmapped": e.whole(), "actor": actor,
		"device": object{"type_id": 0, "name": cmp.Or(e.run.host, "unknown")},
		"metadata": object{
			"version": ocsfVersion, "profiles": []string{"host", "security_control"},
			"product": object{"name": "sandboxd", "vendor_name": "sandboxd", "version": version.String()},
			"uid":     fmt.Sprintf("%s-%d", e.run.spanID, e.Seq), "correlation_uid": e.RunID, "sequence": e.Seq,
		},
	}
	switch v := e.verdict(); {
	case e.Start != nil:
		o.classify(processActivity, 1, "Launch")
		o["process"] = object{"uid": e.RunID, "name": path.Base(e.run.program), "cmd_line": strings.Join(e.Start.Argv, " ")}.filled()
	case e.End != nil:
		o.classify(processActivity, 2, "Terminate")
		o["process"] = object{"uid": e.RunID}
		o["exit_code"] = e.End.ExitCode
	case v != nil:
		e.describe(o, v.Kind, v.Operation, v.Target)
		noteProcess(actor, v.Binary, v.PID)
		o.judge(v.Decision, v.Policies)
	case e.Activity != nil:
		e.describeActivity(o)
		noteProcess(actor, e.Activity.Binary, e.Activity.PID)
		o.judge(records.Allow, nil)
	case e.Approval != nil:
		e.describeOperation(o, "approval "+string(e.Approval.Outcome))
	default:
		e.describeOperation(o, e.Type)
	}
	return o
}

func (o object) classify(class, activity int, name string) {
	o["category_uid"] = class / 1000
	o["class_uid"] = class
	o["activity_id"] = activity
	o["activity_name"] = name
	o["type_uid"] = class*100 + activity
}

// classifyAs takes the activity's number from its place among the names that the class has.
func (o object) classifyAs(class int, name string, names ...string) {
	i := slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, name) })
	if i < 0 {
		o.classify(class, other, name)
		return
	}
	o.classify(class, i+1, names[i])
}

func (o object) judge(decision records.Decision, policies []string) {
	const (
		allowed, denied, observed, blocked, delayed, detected = 1, 2, 3, 2, 14, 15
		low, medium                                           = 2, 3
	)
	switch decision {
	case records.Deny:
		maps.Copy(o, object{"action_id": denied, "disposition_id": blocked, "severity_id": medium})
	case records.Warn:
		maps.Copy(o, object{"action_id": observed, "disposition_id": detected, "severity_id": low})
	case records.RequiresApproval:
		maps.Copy(o, object{"action_id": observed, "disposition_id": delayed})
	default:
		maps.Copy(o, object{"action_id": allowed, "disposition_id": allowed})
	}
	if len(policies) > 0 {
		o["policy"] = object{"name": strings.Join(policies, ", ")}
	}
}

func noteProcess(actor object, binary string, pid int) {
	if pid == 0 {
		return
	}
	process := object{"pid": pid}
	if binary != "" {
		process["file"] = fileAt(binary)
	}
	actor["process"] = process
}

func fileAt(name string) object { return object{"name": path.Base(name), "path": name, "type_id": 0} }

func (e Event) describe(o object, kind records.Kind, operation, target string) {
	switch kind {
	case records.File:
		names := map[string]string{"created": "create", "write": "update", "modified": "update", "deleted": "delete", "renamed": "rename", "metadata": "set attributes"}
		o.classifyAs(fileActivity, cmp.Or(names[operation], operation), "Create", "Read", "Update", "Delete", "Rename", "Set Attributes")
		o["file"] = fileAt(target)
	case records.Exec:
		o.classify(processActivity, 1, "Launch")
		o["process"] = object{"uid": fmt.Sprintf("%s-%d", e.RunID, e.Seq), "file": fileAt(target)}
	case records.Network:
		o.classifyAs(networkActivity, strings.Replace(operation, "connect", "open", 1), "Open", "Close", "Reset", "Fail", "Refuse", "Traffic", "Listen")
		o["dst_endpoint"] = endpointAt(target)
	case records.HTTP:
		o.classifyAs(httpActivity, operation, "Connect", "Delete", "Get", "Head", "Options", "Post", "Put", "Trace", "Patch")
		address, rest, _ := strings.Cut(target, "/")
		request := object{"url": object{"path": "/" + rest}}
		if o["activity_id"] != other {
			request["http_method"] = strings.ToUpper(operation)
		}
		o["dst_endpoint"] = endpointAt(address)
		o["http_request"] = request
	case records.Tool:
		e.describeOperation(o, operation+" "+target)
	default:
		o.classify(detectionFinding, 1, "Create")
		o["finding_info"] = object{"uid": fmt.Sprintf("%s-%d", e.run.spanID, e.Seq), "title": operation + " " + target, "types": []records.Kind{kind}}
	}
}

func (e Event) describeActivity(o object) {
	a := e.Activity
	e.describe(o, a.Kind, a.Operation, a.Target)
	switch {
	case a.Kind == records.Exec:
		o["process"].(object)["cmd_line"] = strings.Join(a.Argv, " ")
	case a.Kind == records.Network:
		o["traffic"] = object{"bytes_out": a.BytesSent, "bytes_in": a.BytesReceived}
	case a.Kind == records.HTTP && a.Status != 0:
		o["http_response"] = object{"code": a.Status}
	case a.Kind == records.File && a.From != "":
		o["file"] = fileAt(a.From)
		o["file_result"] = fileAt(a.Target)
	}
}

// describeOperation is for what happens within sandboxd: calls, approvals and reloads.
func (e Event) describeOperation(o object, operation string) {
	o.classify(apiActivity, other, operation)
	o["api"] = object{"operation": operation}
	o["src_endpoint"] = object{"name": cmp.Or(e.run.host, "unknown")}
}

// endpointAt takes "host:port", a name or a Unix socket's path.
func endpointAt(target string) object {
	host, text, errSplit := net.SplitHostPort(target)
	port, errPort := strconv.ParseUint(text, 10, 16)
	if errSplit != nil || errPort != nil || host == "" {
		return object{"name": target}
	}
	if address, err := netip.ParseAddr(host); err == nil {
		return object{"ip": address.WithZone("").String(), "port": port}
	}
	return object{"hostname": host, "port": port}
}
