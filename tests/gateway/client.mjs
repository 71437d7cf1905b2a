// The official TypeScript clients. Each line of input is a command as JSON, and each line of output is its reply.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(`${process.argv[2]}/`);
let client;

async function connect({ version, url, token, command, args }) {
  const load = (old, now) => require(`@modelcontextprotocol/${version === 1 ? `sdk/client/${old}.js` : now}`);
  const { Client } = load("index", "client");
  const { StdioClientTransport } = load("stdio", "client/stdio");
  const { StreamableHTTPClientTransport } = load("streamableHttp", "client");
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
  await client.connect(
    url
      ? new StreamableHTTPClientTransport(new URL(url), { requestInit })
      : new StdioClientTransport({ command, args, env: process.env }),
  );
  return {
    tools: (await client.listTools()).tools,
    call: (params, options) => (version === 1 ? client.callTool(params, undefined, options) : client.callTool(params, options)),
  };
}

let connected;
for await (const line of createInterface({ input: process.stdin })) {
  const { timeout, ...request } = JSON.parse(line);
  try {
    const reply = request.name ? await connected.call(request, { timeout }) : (connected = await connect(request));
    console.log(JSON.stringify(reply));
  } catch (error) {
    console.log(JSON.stringify({ thrown: error.message }));
  }
}
await client.close();
