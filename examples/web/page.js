// What the example pages share.

import { load } from "./model/index.js";

export const $ = (id) => document.getElementById(id);
export const say = (text) => ($("status").textContent = text);

addEventListener("error", (event) => say(event.error.message));
addEventListener("unhandledrejection", (event) => say(event.reason.message));

export const model = await load({
  device: new URLSearchParams(location.search).get("device") ?? undefined,
  onProgress: ({ loaded, total }) =>
    say(`Loading ${(loaded / 1e6).toFixed(0)} of ${(total / 1e6).toFixed(0)} MB`),
});

const { threads } = model.features;
$(model.device).setAttribute("aria-current", "page");
if (threads > 1) $("wasm").append(`, ${threads} threads`);

// A handler during which the buttons are disabled.
export const alone = (action) => async () => {
  const disable = (disabled) =>
    document.querySelectorAll("button").forEach((button) => (button.disabled = disabled));
  disable(true);
  await action().finally(() => disable(false));
};
