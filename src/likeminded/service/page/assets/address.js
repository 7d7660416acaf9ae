// All that the page shows is in its address, so that links, reloading, and back and forward work:
//
//     #user=u7&watched=v1&where=year>1990&offset=10&item=v3
//     #form=newcomer&person=1&person.age=24&person.friends=u2&person.friends=u7
//
// It comes after the "#", which a browser never sends, so no id reaches a proxy's log.

/** The lists that describe a newcomer, and the kind of id in each. */
export const LISTS = new Map(
  Object.entries({ friends: "users", follows: "users", groups: "groups", events: "items" }),
);
export const RULES = ["where", "max_per", "per", "explore"];
const ACTIONS = ["watched", "disliked"];
const PERSON = "person.";

/** The view that the address names. With neither `user` nor `person`, it is a form alone. */
export function currentView() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const form = fields.get("form") === "newcomer" ? "newcomer" : "user";
  const facts = [...fields.keys()]
    .filter((key) => key.startsWith(PERSON))
    .map((key) => [key.slice(PERSON.length), fields.getAll(key)])
    .map(([name, values]) => [name, LISTS.has(name) ? values : values[0]]);
  return {
    form,
    user: (form === "user" && fields.get("user")) || null,
    person: form === "newcomer" && fields.has("person") ? Object.fromEntries(facts) : null,
    clicks: [...fields]
      .filter(([key, id]) => id && ACTIONS.includes(key))
      .map(([action, id]) => ({ action, id })),
    rules: Object.fromEntries(RULES.map((name) => [name, fields.get(name) ?? ""])),
    offset: Math.max(parseInt(fields.get("offset")) || 0, 0),
    item: fields.get("item") || null,
  };
}

/** Change some parts of the view, and show it. With `replace`, going back skips the present one. */
export function go(changes, { replace = false } = {}) {
  const address = addressOf({ ...currentView(), ...changes });
  history[replace || address === location.hash ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Start afresh with a `user`, a `person` or an empty `form`. Only the rules stay. */
export function goTo(who, options) {
  const form = who.person ? "newcomer" : "user";
  go({ form, user: null, person: null, clicks: [], offset: 0, item: null, ...who }, options);
}

/** Add a click, in place of any earlier one on that item. */
export function addClick(action, id) {
  const others = currentView().clicks.filter((click) => click.id !== id);
  go({ clicks: [...others, { action, id }], offset: 0, item: null });
}

export function removeClick(id) {
  go({ clicks: currentView().clicks.filter((click) => click.id !== id), offset: 0 });
}

function addressOf({ form, user, person, clicks, rules, offset, item }) {
  const facts = Object.entries(person ?? {}).flatMap(([name, some]) =>
    [some].flat().map((one) => [PERSON + name, one]),
  );
  const fields = [
    user ? ["user", user] : ["form", form],
    ["person", person && "1"],
    ...facts,
    ...clicks.map(({ action, id }) => [action, id]),
    ...Object.entries({ ...rules, offset, item }),
  ];
  return `#${new URLSearchParams(fields.filter(([, value]) => value))}`;
}
