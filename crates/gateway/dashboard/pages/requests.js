// The team's requests, newest first, or one of them.

import { h, showList } from "../dom.js";
import { get, path } from "../hub.js";
import { keepFresh } from "../live.js";
import { empty, filters, pointOnward } from "../parts.js";
import { requestCard } from "../request.js";

/** @param {import("../api.js").Place} place */
export async function requests({ id, query, signal }) {
  const [status, list, older] = [
    query.get("status") ?? "",
    h("div", "cards"),
    h("a", "button onward", "Older requests"),
  ];
  const none = empty(
    `No ${status} requests`,
    "Plans, approvals and shutdowns are kept here, with who answered and why.",
  );
  const route = path`requests?newest_first=true&page_size=30&status=${status}&page_token=${query.get("page") ?? ""}`;
  await keepFresh(signal, async () => {
    const page = id ? { requests: [await get(path`requests/${id}`, signal)] } : await get(route, signal);
    showList(list, page.requests, requestCard, none);
    pointOnward(older, "requests", query, page.next_page_token);
  });
  const statuses =
    !id && filters("requests", "status", ["pending", "approved", "rejected", "expired", "cancelled"], status);
  return h("div", "narrow", h("header", "heading", h("h1", {}, id ? "Request" : "Requests"), statuses), list, older);
}
