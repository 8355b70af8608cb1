// The hub's JSON API, and who is logged in.

const ROLES = ["viewer", "carer", "admin"];
const READ_TIMEOUT_MS = 8000;

export const session = { name: null, role: null, csrf_token: "" };
export const may = (role) => ROLES.indexOf(session.role) >= ROLES.indexOf(role);

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const apiUrl = (path) => `api/v1/${path}`;

export async function send(method, path, body) {
  const response = await fetch(apiUrl(path), {
    method,
    headers: { "Content-Type": "application/json", "X-CSRF-Token": session.csrf_token },
    body: body && JSON.stringify(body),
    signal: method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : null,
  });
  const isJson = response.status !== 204 && response.headers.get("Content-Type")?.includes("json");
  const answer = isJson ? await response.json() : null;
  if (!response.ok) throw new ApiError(response.status, answer?.detail ?? response.statusText);
  return answer;
}

export const get = (path, query = {}) => send("GET", `${path}?${new URLSearchParams(query)}`);
export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
