// Text from the data only ever becomes a text node. The token is kept in memory, and nowhere else.

const EVIDENCE = {
  recent: "recent events",
  past: "older events",
  circle: "links or groups",
  attributes: "attributes only",
  none: "just an id",
};
const MOST_CATEGORIES = 1000;
const MAIN_REASONS = 4;

const $ = (id) => document.getElementById(id);
let token = "";
let ratings = false;
let tagsAreItems = false;
let latest = 0;
let pending = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function tell(id, text) {
  Object.assign($(id), { textContent: text, hidden: !text });
}

async function ask(path, body) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  const reply = await response.json();
  if (response.ok) return reply;
  if (response.status === 401) {
    $("unlock").hidden = false;
    throw new Error(token && "That is not the service's token.");
  }
  throw new Error(reply.detail.map(({ field, message }) => (field ? `${field}: ` : "") + message).join(" "));
}

async function attempt(work) {
  tell("problem", "");
  document.body.ariaBusy = ++pending > 0;
  try {
    await work();
  } catch (error) {
    tell("problem", error.message);
  }
  document.body.ariaBusy = --pending > 0;
}

// Each row is [label, note, value]. Bars are scaled to the largest value.
function lines(tag, rows) {
  const largest = Math.max(...rows.map(([, , value]) => Math.abs(value))) || 1;
  return rows.map(([label, note, value]) => {
    const fill = element("span", { className: value < 0 ? "negative" : "" });
    fill.style.width = `${(100 * Math.abs(value)) / largest}%`;
    return element(
      tag,
      { className: "line" },
      element("span", {}, label, element("small", {}, note)),
      element("span", { className: "bar" }, fill),
      element("span", { className: "figure" }, value.toFixed(3).replace("-0.000", "0.000")),
    );
  });
}

function chip(id, label) {
  const onclick = () => {
    $("known").elements.user_id.value = id;
    choose("known");
    show({ user_id: id });
  };
  return element("button", { type: "button", className: "chip", onclick }, label);
}

// A list whose entries fetch their reasons when first opened.
function explained(list, rows, reasons) {
  const entries = lines("summary", rows).map((summary, at) => {
    const entry = element("details", {}, summary);
    const fill = async () => entry.append(element("div", { className: "reasons" }, ...(await reasons(at))));
    entry.addEventListener("toggle", () => attempt(fill), { once: true });
    return element("li", {}, entry);
  });
  list.replaceChildren(...entries);
}

async function why(question) {
  if (ratings) {
    const [row] = (await ask("predict", question)).results;
    return lines("div", ["baseline", "individual", "shared"].map((part) => [part, "", row[part]]));
  }
  const { results } = await ask("explain", question);
  const main = lines("div", results.map((row) => [row.reason, row.detail, row.contribution]));
  const rest = main.splice(MAIN_REASONS);
  const more = element("details", {}, element("summary", { className: "more" }, `${rest.length} more`), ...rest);
  return rest.length ? [...main, more] : main;
}

function itemOf(row) {
  return row.item_id ?? (tagsAreItems ? row.tag : null);
}

function showInterests(rows, basis, titles) {
  const shown = rows
    .map((row) => [titles.get(itemOf(row)) ?? row.tag ?? row.item_id, row.part ?? "", row.weight ?? row.lift])
    .filter(([label]) => label);
  $("interests").replaceChildren(...lines("li", shown));
  const source = basis === "recent" ? "Measured from recent events." : "Predicted from similar users.";
  tell("interests-note", ratings ? "How far each part of their taste lifts a rating." : source);
}

function show(who) {
  const turn = ++latest;
  return attempt(async () => {
    $("answer").hidden = true;
    const [interests, items, neighbours] = await Promise.all([
      ask("interests", { ...who, k: ratings ? 5 : 10 }),
      ask("recommend", who),
      ratings ? { results: [] } : ask("similar", who),
    ]);
    const named = [...items.results, ...interests.results].map(itemOf).filter(Boolean);
    const titled = await ask("titles", { item_ids: named });
    const titles = new Map(titled.results.map((row) => [row.item_id, row.title]));
    if (turn !== latest) return;

    const basis = [...interests.results, ...items.results, ...neighbours.results][0]?.basis;
    tell("name", who.user_id ?? "A newcomer");
    tell("basis", EVIDENCE[basis] ? `Known by ${EVIDENCE[basis]}` : "");
    const passedOver = items.unmatched ? `Not in the data, and passed over: ${items.unmatched.join("; ")}` : "";
    tell("unmatched", basis === "unknown" ? "The data has no such user, so this is what anyone gets." : passedOver);
    showInterests(interests.results, basis, titles);

    const others = neighbours.results.map((row) => [row.other_id, "", row.similarity]);
    explained($("neighbours"), others, async (at) => {
      const [id] = others[at];
      return [...(await why({ ...who, other_id: id })), chip(id, `Go to ${id}`)];
    });
    const offered = items.results.map(({ item_id: id, score }) =>
      titles.get(id) ? [titles.get(id), id, score] : [id, "", score],
    );
    explained($("items"), offered, (at) => why({ ...who, item_id: items.results[at].item_id }));
    $("answer").hidden = false;
    $("items").querySelector("details")?.toggleAttribute("open");
  });
}

function attributeField({ name, categories }, at) {
  const input = element("input", { autocomplete: "off", ...(categories ? {} : { type: "number", step: "any" }) });
  input.dataset.attribute = name;
  if (!categories) return element("label", {}, name, input);
  input.setAttribute("list", `categories-${at}`);
  const options = categories.slice(0, MOST_CATEGORIES).map((value) => element("option", { value }));
  return element("label", {}, name, input, element("datalist", { id: `categories-${at}` }, ...options));
}

function newcomer() {
  const filled = [...$("newcomer").querySelectorAll("input")].filter((input) => input.value.trim());
  const fields = filled.map(({ value, dataset }) =>
    dataset.list ? [dataset.list, value.split(",").filter((id) => id.trim())] : [dataset.attribute, value],
  );
  return Object.fromEntries(fields);
}

function choose(form) {
  for (const tab of document.querySelectorAll(".tabs button")) {
    tab.ariaPressed = tab.dataset.form === form;
    $(tab.dataset.form).hidden = tab.dataset.form !== form;
  }
}

async function start() {
  const { kind, summary, attributes, examples } = await ask("model");
  ratings = kind === "SharedInterests";
  tagsAreItems = summary.profile === "item";
  tell("about", `${summary.users.toLocaleString("en")} users and ${summary.items.toLocaleString("en")} items`);
  $("attributes").replaceChildren(...(ratings ? [] : attributes.map(attributeField)));
  const bases = Object.keys(EVIDENCE);
  examples.sort((one, other) => bases.indexOf(one.basis) - bases.indexOf(other.basis));
  const chips = examples.map(({ user_id: id, basis }) => chip(id, `${id} · ${EVIDENCE[basis]}`));
  $("examples").replaceChildren("Try", ...chips);
  $("groups").hidden = $("neighbours-card").hidden = ratings;
  $("unlock").hidden = true;
  $("who").hidden = false;
  chips[0].click();
}

function onSubmit(id, act) {
  $(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act(event.target.elements);
  });
}

onSubmit("known", (fields) => show({ user_id: fields.user_id.value }));
onSubmit("newcomer", () => show({ person: newcomer() }));
onSubmit("unlock", (fields) => {
  token = fields.token.value.trim();
  attempt(start);
});
for (const tab of document.querySelectorAll(".tabs button")) tab.onclick = () => choose(tab.dataset.form);
attempt(start);
