// Subscribes to the service's hotspot and regulation events. `EventSource` cannot send an API key, so this uses fetch.

import { buildAuthHeaders } from "./api.js";

const RECONNECT_DELAY_MS = 5_000;
let subscription = null;

async function readEvents(url, signal, handleEvent) {
  let lastEventId = null;
  while (!signal.aborted) {
    try {
      const headers = { ...buildAuthHeaders(), ...(lastEventId && { "Last-Event-ID": lastEventId }) };
      const response = await fetch(url, { headers, signal });
      // The periodic refresh reports errors, and prompts for a key.
      if (!response.ok) throw new Error(response.statusText);
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      let incompleteFrame = "";
      for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
        const frames = (incompleteFrame + chunk.value).split("\n\n");
        incompleteFrame = frames.pop();
        for (const line of frames.flatMap((frame) => frame.split("\n"))) {
          if (line.startsWith("id: ")) lastEventId = line.slice("id: ".length);
          if (line.startsWith("data: ")) handleEvent(JSON.parse(line.slice("data: ".length)));
        }
      }
    } catch {
      // Reconnect below.
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_DELAY_MS));
  }
}

/** Keep one stream open with the options in `query`, or none if it is null. */
export function setEventSubscription(query, handleEvent) {
  const url = query && `events?${new URLSearchParams(query)}`;
  if (url === (subscription?.url ?? null)) return;
  subscription?.controller.abort();
  subscription = url && { url, controller: new AbortController() };
  if (subscription) readEvents(url, subscription.controller.signal, handleEvent);
}
