/** The `grpc` transport. */
import * as grpc from "@grpc/grpc-js";
import type { ReachError } from "../errors.js";
import type { Checked } from "../messages/check.js";
import { fromProtobuf, toProtobuf } from "../messages/encoding.js";
import { RPCS } from "../protos.js";
import { traceHeaders } from "../tracing.js";
import type { Endpoint } from "./endpoint.js";
import { errorFromStatus } from "./grpc-errors.js";
import {
  connectionFailureOf,
  type Listener,
  NO_SILENCE_TIMEOUT,
  type RequestOf,
  type ResponseOf,
  type Rpc,
  silenceError,
  type Stream,
  type Transport,
} from "./transport.js";

const CHANNEL_OPTIONS: grpc.ChannelOptions = {
  "grpc.max_receive_message_length": -1,
  // The default of 64 KiB would stall every large payload.
  "grpc-node.flow_control_window": 2 << 20,
  // A shared pool would give a new channel the old one's dead connection, and its back-off.
  "grpc.use_local_subchannel_pool": 1,
  // The other SDKs and the other transport do not read `http_proxy` either.
  "grpc.enable_http_proxy": 0,
  "grpc.enable_retries": 0,
  "grpc.enable_channelz": 0,
  "grpc.service_config_disable_resolution": 1,
};

export class GrpcTransport implements Transport {
  #client?: grpc.Client;

  constructor(private readonly endpoint: Endpoint) {}

  open<R extends Rpc>(rpc: R, firstMessage: Checked<RequestOf<R>>, listener: Listener<R>): Stream<R> {
    const { url } = this.endpoint;
    this.#client ??= createClient(new URL(url));
    const client = this.#client;
    const call = this.#startCall(client, rpc);

    let isClosed = false;
    const fail = (error: ReachError) => {
      // Closing the stream cancels the call, which grpc-js reports as an error.
      if (isClosed) return;
      // The next try gets a new channel, which connects at once. This one would back off, or trust a dead connection.
      if (connectionFailureOf(error) && this.#client === client) this.close();
      listener.onEnd(error);
    };
    let silenceTimer: NodeJS.Timeout | undefined;
    const startSilenceTimer = () => {
      if (listener.silenceTimeoutMs === NO_SILENCE_TIMEOUT) return;
      silenceTimer ??= setTimeout(() => fail(silenceError(url)), listener.silenceTimeoutMs);
    };
    const stopSilenceTimer = () => {
      clearTimeout(silenceTimer);
      silenceTimer = undefined;
    };
    startSilenceTimer();

    call.on("data", (message: ResponseOf<R>) => {
      silenceTimer?.refresh();
      listener.onMessage(message);
    });
    call.on("error", (status: grpc.ServiceError) => fail(errorFromStatus(status, url)));
    call.on("end", () => listener.onEnd());
    call.write(firstMessage);
    if (!RPCS[rpc].twoWay) call.end();
    return {
      send: (message, onSent) => call.write(message, onSent),
      pause() {
        stopSilenceTimer();
        call.pause();
      },
      resume() {
        if (isClosed) return;
        startSilenceTimer();
        call.resume();
      },
      close() {
        isClosed = true;
        stopSilenceTimer();
        call.cancel();
      },
    };
  }

  close(): void {
    this.#client?.close();
    this.#client = undefined;
  }

  /** Every RPC is started as a two-way one. On the wire, a plain RPC is just that, with one message each way. */
  #startCall<R extends Rpc>(client: grpc.Client, rpc: R): grpc.ClientDuplexStream<object, ResponseOf<R>> {
    const { path, request, response, twoWay } = RPCS[rpc];
    // A two-way stream outlasts the span in which it is opened, so it does not join that trace.
    const headers = twoWay ? this.endpoint.headers : { ...this.endpoint.headers, ...traceHeaders() };
    return client.makeBidiStreamRequest(
      path,
      (message: object) => toProtobuf(request, message),
      (bytes) => fromProtobuf(response, bytes) as ResponseOf<R>,
      grpc.Metadata.fromHttp2Headers(headers),
    );
  }
}

function createClient({ protocol, hostname, port }: URL): grpc.Client {
  const usesTls = protocol === "https:";
  const credentials = usesTls ? grpc.credentials.createSsl() : grpc.credentials.createInsecure();
  const defaultPort = usesTls ? 443 : 80;
  return new grpc.Client(`dns:${hostname}:${port || defaultPort}`, credentials, CHANNEL_OPTIONS);
}
