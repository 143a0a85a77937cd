"""Run a command through sandboxd serve: python3 client.py SOCKET POLICY COMMAND [ARG...]"""
import base64
import http.client
import json
import socket
import sys


def run(path, **request):
    """Return the run's result, or raise if the server refuses."""
    conn = http.client.HTTPConnection("localhost")
    conn.sock = socket.socket(socket.AF_UNIX)
    try:
        conn.sock.connect(path)
        conn.request("POST", "/v1/runs", json.dumps(request))
        response = conn.getresponse()
        body = json.load(response)
    finally:
        conn.close()
    if response.status != 200:
        raise RuntimeError(f"{body['code']}: {body['error']}")
    return body


def output(result, stream):
    """Return the exact bytes of "stdout" or "stderr"."""
    exact = result.get(stream + "_base64")
    return base64.b64decode(exact) if exact else result[stream].encode()


if __name__ == "__main__":
    result = run(sys.argv[1], policy=sys.argv[2], argv=sys.argv[3:])
    sys.stdout.buffer.write(output(result, "stdout"))
    sys.stderr.buffer.write(output(result, "stderr"))
    for violation in result["violations"]:
        print("blocked:", violation["reason"], file=sys.stderr)
    if "error" in result:
        print(result["error"], file=sys.stderr)
    sys.exit(result["exit_code"])
