// The official AG-UI client. Each line of input is one run, and each line of output is the client's state after it.
const { HttpAgent } = require(`${process.argv[2]}/node_modules/@ag-ui/client`);

(async () => {
  let agent;
  for await (const line of require("node:readline").createInterface({ input: process.stdin })) {
    const { url, token, thread, content, resume, unchecked } = JSON.parse(line);
    if (url) agent = new HttpAgent({ url, threadId: thread, headers: { Authorization: `Bearer ${token}` } });
    if (content) agent.addMessage({ id: require("node:crypto").randomUUID(), role: "user", content });
    if (unchecked) agent.pendingInterrupts = []; // The client would refuse a wrong resume before the server saw it.
    const events = [];
    let error = null;
    const subscriber = {
      onEvent: ({ event }) => void events.push(event.type),
      onRunErrorEvent: ({ event }) => void (error = event.message),
    };
    await agent.runAgent({ resume }, subscriber).catch((thrown) => (error ??= `The client threw: ${thrown}`));
    console.log(JSON.stringify({ events, error, messages: agent.messages, interrupts: agent.pendingInterrupts }));
  }
})();
