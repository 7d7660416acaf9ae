// Making elements. Text from the data only ever becomes a text node.

export const $ = (id) => document.getElementById(id);

/** An element with these properties. Children that are false or null are left out. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** An id or a title within a sentence, which it cannot reorder if it is written from right to left. */
export const named = (text) => element("bdi", {}, text);

export const note = (...text) => element("p", { className: "empty" }, ...text);

export function button(className, label, onclick, properties = {}) {
  return element("button", { type: "button", className, onclick, ...properties }, label);
}

export function onSubmit(id, act) {
  $(id).onsubmit = (event) => {
    event.preventDefault();
    act();
  };
}

/** Show what is wrong with a field beside it, or with no message, that nothing is. */
export function setFault(id, message = "") {
  $(`${id}-fault`).textContent = message;
  $(id).ariaInvalid = Boolean(message);
}

/** An error's message, with a button if trying again may help. */
export function problem(error, retry) {
  const again = !error.isFinal && button("retry", "Try again", retry);
  const text = element(
    "p",
    {},
    error.isFinal && error.field && `The service refused ${error.field}: `,
    error.message,
  );
  return element("div", { className: "problem", role: "alert" }, text, again);
}

/** Fill a box with the nodes that `load` gives, or else with its error, unless `signal` aborts first. */
export async function fill(box, load, signal) {
  box.ariaBusy = true;
  const nodes = await load().catch((error) => [problem(error, () => fill(box, load, signal))]);
  if (signal?.aborted) return;
  const hadFocus = box.contains(document.activeElement);
  box.replaceChildren(...nodes);
  box.ariaBusy = false;
  box.querySelector(".problem")?.scrollIntoView({ block: "nearest" });
  if (hadFocus) (box.querySelector(".retry") ?? Object.assign(box, { tabIndex: -1 })).focus();
}
