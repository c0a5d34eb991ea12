// Starts the page that the server is for.

import { get, showError } from "./common.js";
import { startHiding } from "./hiding.js";
import { startLabelling } from "./labelling.js";

window.addEventListener("unhandledrejection", (event) => showError(event.reason));

const state = await get("state");
document.title = `${state.title} · TaylorBoost`;
document.getElementById("title").textContent = state.title;
document.body.classList.add(`is-${state.kind}`);
await (state.kind === "hiding" ? startHiding(state) : startLabelling(state));
