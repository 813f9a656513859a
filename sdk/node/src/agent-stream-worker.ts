/** The entry point of the stream's worker thread. agent-stream-handle.ts loads this file by its name. */
import { workerData } from "node:worker_threads";
import type { AgentStreamSetup } from "./agent-stream-messages.js";
import { AgentStream } from "./agent-stream.js";

/** Loading a transport is much of the time that an agent takes to start, so the thread loads only its own. */
async function loadTransport({ endpoint }: AgentStreamSetup) {
  if (endpoint.transport === "grpc") {
    const { GrpcTransport } = await import("./transport/grpc.js");
    return GrpcTransport;
  }
  const { HttpTransport } = await import("./transport/http.js");
  return HttpTransport;
}

const setup: AgentStreamSetup = workerData;
new AgentStream(setup, await loadTransport(setup)).connect();
