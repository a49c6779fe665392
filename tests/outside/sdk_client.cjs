// Drives one of the TypeScript SDKs' clients: a tool call on each line in, its result on a line out.
const { createRequire } = require("node:module");
const { createInterface } = require("node:readline");

const { project, major, mode, url, headers, stdio } = JSON.parse(process.argv[2]);
const load = createRequire(project);
const modules = {
  1: ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"],
  2: ["client", "client/stdio"],
}[major];
const sdk = Object.assign({}, ...modules.map((name) => load(`@modelcontextprotocol/${name}`)));

const say = (value) => console.log(JSON.stringify(value));

async function main() {
  const options = mode ? { versionNegotiation: { mode } } : {};
  const client = new sdk.Client({ name: "typescript", version: "1" }, options);
  await client.connect(
    stdio
      ? new sdk.StdioClientTransport(stdio)
      : new sdk.StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }),
  );
  // A client checks results only against the output schemas that it has listed.
  const { tools } = await client.listTools();
  say({ tools, revision: client.getNegotiatedProtocolVersion?.() });

  for await (const line of createInterface({ input: process.stdin })) {
    client.callTool(JSON.parse(line)).then(say, (error) => say({ raised: String(error) }));
  }
  await client.close();
}

main();
