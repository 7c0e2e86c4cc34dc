// A live page swaps its #live part. That must not cost readers their place, nor ever leave a blank.
const PARTS = "a, button, input, select, summary, [tabindex]";
let place;

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const { status } = detail.xhr;
  const isLive = detail.serverResponse.includes('id="live"');
  detail.shouldSwap = isLive && getSelection().type !== "Range";
  // The page has become another, or the login has ended. A busy server is simply asked again.
  if (!isLive && status < 429) location.reload();
  const parts = [...detail.target.querySelectorAll(PARTS)];
  place = { focus: parts.indexOf(document.activeElement), scrolls: parts.map((part) => part.scrollLeft) };
});

document.addEventListener("htmx:afterSwap", () => {
  const parts = document.getElementById("live").querySelectorAll(PARTS);
  parts.forEach((part, index) => { part.scrollLeft = place.scrolls[index] ?? 0; });
  parts[place.focus]?.focus({ preventScroll: true });
});
