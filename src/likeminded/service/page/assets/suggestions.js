// Fields that suggest ids as one types. They follow the ARIA combobox pattern.

import { button, element, named } from "./dom.js";
import { ask } from "./service.js";

const MOST = 8;
const PAUSE_MILLISECONDS = 120;

/** Suggestions of "users", "groups" or "items" under an input. `onPick` gets the chosen `{id, title}`. */
export class Suggestions {
  #input;
  #kind;
  #list;
  #onPick;
  #found = [];
  #active = -1;
  #search = new AbortController();

  constructor(input, kind, onPick) {
    [this.#input, this.#kind, this.#onPick] = [input, kind, onPick];
    this.#list = element("ul", {
      id: `${input.id}-options`,
      role: "listbox",
      ariaLabel: kind,
      tabIndex: -1,
      hidden: true,
    });
    this.#list.onmousedown = (event) => event.preventDefault(); // The input keeps the focus.
    input.after(this.#list);
    input.setAttribute("aria-controls", this.#list.id);
    Object.assign(input, { role: "combobox", ariaAutoComplete: "list", ariaExpanded: false });
    Object.assign(input, { autocomplete: "off", autocapitalize: "off", spellcheck: false });
    input.oninput = input.onclick = () => this.#suggest();
    input.onblur = () => this.#close();
    input.onkeydown = (event) => this.#onKey(event);
  }

  async #suggest() {
    this.#close();
    const { signal } = (this.#search = new AbortController());
    await new Promise((resume) => setTimeout(resume, PAUSE_MILLISECONDS));
    const text = this.#input.value.trim();
    // Without suggestions the field still works, so a failure is not worth a message.
    const reply = await ask("search", { kind: this.#kind, text, k: MOST }, signal).catch(() => null);
    if (signal.aborted || !reply?.results.length) return;
    this.#found = reply.results;
    this.#list.replaceChildren(...this.#found.map((one, at) => this.#option(one, at)));
    this.#list.hidden = false;
    this.#input.ariaExpanded = true;
    // A part of a title is no id, so Enter takes its first match. A part of an id may be another id.
    const exact = this.#found.findIndex(({ id }) => id === text);
    this.#activate(exact < 0 && text && this.#found[0].title ? 0 : exact);
  }

  #option(one, at) {
    const properties = { id: `${this.#list.id}-${at}`, role: "option", onclick: () => this.#pick(one) };
    return element("li", properties, named(one.title ?? one.id), one.title && element("small", {}, one.id));
  }

  #onKey(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const count = this.#found.length;
    if (event.isComposing) return;
    if (step && !count) this.#suggest();
    else if (step) this.#activate((Math.max(this.#active, step > 0 ? -1 : 0) + step + count) % count);
    else if (event.key === "Enter" && this.#active >= 0) this.#pick(this.#found[this.#active]);
    else return ["Enter", "Escape"].includes(event.key) ? this.#close() : undefined;
    event.preventDefault();
  }

  #activate(at) {
    this.#active = at;
    [...this.#list.children].forEach((option, place) => (option.ariaSelected = place === at));
    this.#input.setAttribute("aria-activedescendant", this.#list.children[at]?.id ?? "");
    this.#list.children[at]?.scrollIntoView({ block: "nearest" });
  }

  #pick(one) {
    this.#close();
    this.#onPick(one);
  }

  #close() {
    this.#search.abort();
    this.#found = [];
    this.#activate(-1);
    this.#list.hidden = true;
    this.#input.ariaExpanded = false;
  }
}

/** A field for several ids, each shown as a chip. They are picked, or typed with commas between them. */
export class IdList {
  #input;
  #chips = element("p", { className: "chips" });
  #titles = new Map(); // By id, in the order of choice.

  constructor(input, kind) {
    this.#input = input;
    input.after(this.#chips);
    new Suggestions(input, kind, ({ id, title }) => this.show([...this.#titles, [id, title]]));
  }

  /** The chosen ids, and those that are only typed so far. */
  get ids() {
    const typed = this.#input.value.split(",").map((id) => id.trim());
    return [...new Set([...this.#titles.keys(), ...typed.filter(Boolean)])];
  }

  /** Hold these pairs of an id and any title, and nothing else. */
  show(pairs) {
    this.#input.value = "";
    this.#titles = new Map(pairs);
    this.#draw();
  }

  /** Label the ids with these titles. */
  retitle(titles) {
    for (const [id, title] of titles) if (this.#titles.has(id)) this.#titles.set(id, title);
    this.#draw();
  }

  #draw() {
    this.#chips.replaceChildren(...[...this.#titles].map(([id, title]) => this.#chip(id, title ?? id)));
  }

  #chip(id, label) {
    const chip = button("chip removable", label, () => {
      this.#titles.delete(id);
      chip.remove();
      this.#input.focus();
    });
    return Object.assign(chip, { ariaLabel: `Remove ${label}` });
  }
}
