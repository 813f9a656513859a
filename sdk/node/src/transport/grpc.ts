/** The `grpc` transport. */
import * as grpc from "@grpc/grpc-js";
import type { ReachError } from "../errors.js";
import type { Checked } from "../messages/check.js";
import { fromProtobuf, toProtobuf } from "../messages/encoding.js";
import { RPCS } from "../protos.js";
import { traceHeaders } from "../tracing.js";
import { allowForNewToken, callerHeaders, type Endpoint } from "./endpoint.js";
import { errorFromBody, errorFromStatus } from "./grpc-errors.js";
import { currentToken } from "./tokens.js";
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

/** With this header, the one message of an answer is an error that is too long for the trailers. */
const ERROR_IN_BODY = "reach-error-in-body";

/** What has been learnt of an answer, ahead of the events of its stream. */
interface Answer {
  hasErrorInBody?: boolean;
  wholeError?: ReachError;
}

export class GrpcTransport implements Transport {
  #client?: grpc.Client;

  constructor(private readonly endpoint: Endpoint) {}

  open<R extends Rpc>(rpc: R, firstMessage: Checked<RequestOf<R>>, listener: Listener<R>): Stream<R> {
    const { url } = this.endpoint;
    this.#client ??= createClient(new URL(url));
    const client = this.#client;
    const token = currentToken(this.endpoint.tokens);
    const answer: Answer = {};
    const call = this.#startCall(client, rpc, token, answer);

    let isClosed = false;
    const fail = (error: ReachError) => {
      // Closing the stream cancels the call, which grpc-js reports as an error.
      if (isClosed) return;
      // The next try gets a new channel, which connects at once. This one would back off, or trust a dead connection.
      if (connectionFailureOf(error) && this.#client === client) this.close();
      listener.onEnd(allowForNewToken(this.endpoint, error, token));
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
      if (!answer.hasErrorInBody) listener.onMessage(message);
      else if (answer.wholeError) fail(answer.wholeError);
    });
    call.on("error", (status: grpc.ServiceError) => fail(answer.wholeError ?? errorFromStatus(status, url)));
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
  #startCall<R extends Rpc>(
    client: grpc.Client,
    rpc: R,
    token: string,
    answer: Answer,
  ): grpc.ClientDuplexStream<object, ResponseOf<R>> {
    const { path, request, response, twoWay } = RPCS[rpc];
    // A two-way stream outlasts the span in which it is opened, so it does not join that trace.
    const trace = twoWay ? {} : traceHeaders();
    const headers = { ...callerHeaders(this.endpoint, token), ...trace, "reach-whole-errors": "body" };
    // The error is taken here, because grpc-js may report the status before it gives out a message that it has decoded.
    const decode = (bytes: Buffer) => {
      if (!answer.hasErrorInBody) return fromProtobuf(response, bytes);
      answer.wholeError = errorFromBody(bytes);
      return {};
    };
    const call = client.makeBidiStreamRequest(
      path,
      (message: object) => toProtobuf(request, message),
      (bytes) => decode(bytes) as ResponseOf<R>,
      grpc.Metadata.fromHttp2Headers(headers),
    );
    return call.on("metadata", (metadata: grpc.Metadata) => {
      answer.hasErrorInBody = metadata.get(ERROR_IN_BODY).length > 0;
    });
  }
}

function createClient({ protocol, hostname, port }: URL): grpc.Client {
  const usesTls = protocol === "https:";
  const credentials = usesTls ? grpc.credentials.createSsl() : grpc.credentials.createInsecure();
  const defaultPort = usesTls ? 443 : 80;
  return new grpc.Client(`dns:${hostname}:${port || defaultPort}`, credentials, CHANNEL_OPTIONS);
}
