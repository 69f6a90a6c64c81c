// Rerun's viewer inside the page, on the page's own time cursor.
// Its control messages are protobuf (rerun.viewer_control.v1alpha1), which is why Rerun's version is pinned.

import { follow, seek, view } from "./review.js";

const PAUSED = 1;
const varint = (number) => (number < 128 ? [number] : [(number % 128) + 128, ...varint(Math.floor(number / 128))]);
const whole = (field, number) => [field * 8, ...varint(number)];
const nested = (field, bytes) => [field * 8 + 2, ...varint(bytes.length), ...bytes];

function fieldsOf(bytes = []) {
  let at = 0;
  const next = () => (bytes[at] < 128 ? bytes[at++] : (bytes[at++] % 128) + 128 * next());
  const take = (length) => bytes.slice(at, (at += length));
  const fields = {};
  while (at < bytes.length) {
    const tag = next();
    fields[tag >> 3] = { 0: next, 1: () => take(8), 2: () => take(next()), 5: () => take(4) }[tag & 7]();
  }
  return fields;
}

function setTime(handle, seconds) {
  const name = nested(2, nested(1, [...new TextEncoder().encode("time")]));
  const request = nested(6, [...name, ...nested(3, whole(1, Math.round(seconds * 1e9))), ...whole(5, PAUSED)]);
  return handle.viewer_control(new Uint8Array(request));
}

// The time is undefined until the viewer has a recording.
function getState(handle) {
  const state = fieldsOf(handle.viewer_state());
  const cursor = fieldsOf(state[3])[3];
  return { shown: cursor && (fieldsOf(fieldsOf(cursor)[3])[1] ?? 0) / 1e9, loading: 7 in state };
}

export function viewer(element, { recording, version }) {
  const dark = Number(getComputedStyle(element).color.match(/\d+/)[0]) > 128;
  const address = `/assets/viewer.html?${new URLSearchParams({ recording, version, theme: dark ? "dark" : "light" })}`;
  if (element.address === address) return;
  element.address = address;
  const frame = Object.assign(document.createElement("iframe"), { src: address, className: "pt-viewer", title: "Rerun" });
  element.replaceChildren(frame);

  let agreed; // The time that the page and the viewer last had in common.
  let busy = false;
  async function keepInStep() {
    const handle = frame.contentWindow?.handle;
    const { shown, loading } = handle && !busy ? getState(handle) : {};
    if (shown === undefined) return;
    if (!loading) frame.dataset.time = shown;
    if (view.cursor !== agreed) {
      [busy, agreed] = [true, view.cursor];
      await setTime(handle, agreed).finally(() => (busy = false));
    } else if (!loading && Math.abs(shown - agreed) > 0.005) {
      seek((agreed = Math.min(shown, view.length)));
    }
  }
  follow(frame, keepInStep);
  const timer = setInterval(() => (frame.isConnected ? keepInStep() : clearInterval(timer)), 40);
}
