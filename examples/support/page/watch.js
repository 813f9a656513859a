// Follows a call's stream by its link. Copy this file to show a call in a page of your own.
/* global EventSource */

const REOPEN_AFTER_MS = 1000;
const MAX_REOPENINGS = 60;

/**
 * Calls `onText` with all the text that stands, whenever that changes, and `onEnd` with the call once it has ended.
 * `onConnection` gets "open", "broken" while the hub is away, or "lost" if the link no longer works.
 */
export function watch(url, { onText, onConnection, onEnd }) {
  let reopenings = 0;

  function open() {
    // A new EventSource reads from the start. One that reconnects by itself goes on after its last event.
    const source = new EventSource(url);
    let chunks = [];
    const show = () => onText(chunks.map((chunk) => chunk.text).join(""));

    source.addEventListener("open", () => {
      reopenings = 0;
      onConnection("open");
    });
    source.addEventListener("chunk", (event) => {
      chunks.push({ id: Number(event.lastEventId), text: JSON.parse(event.data).data });
      show();
    });
    source.addEventListener("reset", (event) => {
      const { after } = JSON.parse(event.data);
      chunks = chunks.filter((chunk) => chunk.id <= after);
      show();
    });
    source.addEventListener("end", (event) => {
      source.close();
      onEnd(JSON.parse(event.data));
    });
    source.addEventListener("error", () => {
      // The browser gives up after any status but 200, such as the 503 of a hub that is starting.
      const hasGivenUp = source.readyState === EventSource.CLOSED;
      if (hasGivenUp && reopenings === MAX_REOPENINGS) {
        onConnection("lost");
        return;
      }
      onConnection("broken");
      if (hasGivenUp) {
        reopenings += 1;
        setTimeout(open, REOPEN_AFTER_MS);
      }
    });
  }

  open();
}
