// HTTP client for the service. URLs are relative, so the console also works under a proxy's path prefix.

import { getApiKey, promptForApiKey, saveApiKey } from "./api_key.js";

const TIMEOUT_MS = 180_000;

/** `status` is 0 if there was no response. `problem` is the response's RFC 9457 body. */
export class ApiError extends Error {
  constructor(message, status = 0, problem = {}) {
    super(message);
    this.problem = problem;
    this.isTransient = status === 0 || status === 429 || status >= 500;
  }
}

export const buildAuthHeaders = (apiKey = getApiKey()) => (apiKey ? { Authorization: `Bearer ${apiKey}` } : {});

function throwConnectionError() {
  throw new ApiError("The service does not answer.");
}

/** `candidateKey` is a key that the user has just typed. It replaces the saved key only if the service accepts it. */
async function fetchJson(path, query, options, candidateKey) {
  // An array repeats its parameter.
  const parameters = Object.entries(query ?? {})
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => value !== undefined && value !== "");
  const url = parameters.length ? `${path}?${new URLSearchParams(parameters)}` : path;
  const savedKey = getApiKey();
  const apiKey = candidateKey ?? savedKey;
  const init = { ...options, headers: buildAuthHeaders(apiKey), signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(url, init).catch(throwConnectionError);
  const isKeyRefused = response.status === 401 || (response.status === 403 && apiKey);
  if (candidateKey && !isKeyRefused && response.status < 500) saveApiKey(candidateKey);
  if (response.ok) return response.json().catch(throwConnectionError);
  if (isKeyRefused) {
    // A concurrent request may already have saved a new key.
    if (getApiKey() !== savedKey) return fetchJson(path, query, options);
    const reason =
      response.status === 403 ? "This key may only read. Give one that may write." : apiKey && "The key was refused.";
    const typedKey = await promptForApiKey(reason);
    if (typedKey) return fetchJson(path, query, options, typedKey);
  }
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(problem.detail ?? `The service answered ${response.status}.`, response.status, problem);
}

export const getJson = (path, query) => fetchJson(path, query);

export const postJson = (path, body) => fetchJson(path, null, { method: "POST", body: JSON.stringify(body) });

export const putJson = (path, body) => fetchJson(path, null, { method: "PUT", body: JSON.stringify(body) });

export function postFiles(path, files, query) {
  const body = new FormData();
  for (const file of files) body.append("file", file);
  return fetchJson(path, query, { method: "POST", body });
}

export const buildAirspacePath = (name) => `airspaces/${encodeURIComponent(name)}`;
