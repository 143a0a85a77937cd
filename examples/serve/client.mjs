// Stream a command through sandboxd serve: node client.mjs SOCKET POLICY COMMAND [ARG...]
import { once } from "node:events";
import { request } from "node:http";

// Yields output and records as they happen. Leaving the loop ends the run.
async function* run(socketPath, body) {
  const sent = request({ socketPath, method: "POST", path: "/v1/runs" });
  sent.end(JSON.stringify({ ...body, stream: true }));
  const [response] = await once(sent, "response");
  let rest = "";
  for await (const chunk of response.setEncoding("utf8")) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop();
    for (const line of lines.map((text) => JSON.parse(text))) {
      if (response.statusCode !== 200) throw new Error(`${line.code}: ${line.error}`);
      yield line;
    }
  }
}

const [socketPath, policy, ...argv] = process.argv.slice(2);
for await (const line of run(socketPath, { policy, argv })) {
  if (line.type === "stdout" || line.type === "stderr") {
    process[line.type].write(line.data_base64 ? Buffer.from(line.data_base64, "base64") : line.data);
  }
  if (line.type === "violation") console.error("blocked:", line.reason);
  if (line.type === "result") {
    if (line.result.error) console.error(line.result.error);
    process.exitCode = line.result.exit_code;
  }
}
