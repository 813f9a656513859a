// Keeps a stream open through outages.

/** The wait before a request or a stream that has failed is tried again. */
export const RETRY_MS = 2000;

/**
 * Runs `follow` again after each failure, until it returns or `signal` aborts.
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<unknown>} follow
 */
export async function persist(signal, follow) {
  while (!signal.aborted) {
    try {
      await follow(signal);
      return;
    } catch {
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

/**
 * As `persist`, but only while the tab is in view. A browser has six connections to a host for all its tabs.
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<unknown>} follow
 */
export function persistInView(signal, follow) {
  let hiding = new AbortController();
  const adjust = () => {
    hiding.abort();
    hiding = new AbortController();
    if (!document.hidden) void persist(AbortSignal.any([signal, hiding.signal]), follow);
  };
  document.addEventListener("visibilitychange", adjust, { signal });
  adjust();
}
