// The views, their tabs, the side bar, the address and the theme.

const PAGE = JSON.parse(document.getElementById("data").textContent);
const EMBEDDED = document.documentElement.classList.contains("embedded");
const MOST_ENTRIES = 200;
const views = new Map(PAGE.views.map((view) => [view.id, view]));
const main = document.querySelector("main");
const nav = document.querySelector("nav");
const panel = h("div.stack.panel", { id: "panel" });
const current = { view: null, tab: null, visit: 0 };

function hashOf({ view = current.view.id, tab, focus }) {
  const parts = [view, tab, focus === undefined ? undefined : JSON.stringify(focus)];
  return "#" + parts.filter(Boolean).map(encodeURIComponent).join("/");
}

function routeOf(hash) {
  try {
    const [view, tab, focus] = hash.slice(1).split("/").map(decodeURIComponent);
    return { view, tab, focus: focus && JSON.parse(focus) };
  } catch {
    return { view: "" };
  }
}

function go(route) {
  if (!EMBEDDED && hashOf(route) !== location.hash) history.pushState(null, "", hashOf(route));
  return show(route);
}

async function show(route) {
  const view = route.view === undefined ? current.view : (views.get(route.view) ?? PAGE.views[0]);
  const tab = view.tabs.find((one) => one.id === route.tab) ?? view.tabs[0];
  const visit = ++current.visit;
  tip.hide();
  main.setAttribute("aria-busy", "true");
  const widgets = typeof tab.body === "string" ? await unpack(tab.body).catch(unreadable) : tab.body;
  if (visit !== current.visit) return;
  const hadFocus = main.contains(document.activeElement);
  if (view !== current.view) openView(view);
  if (tab !== current.tab) openTab(tab, widgets);
  if (hadFocus && !main.contains(document.activeElement)) main.focus({ preventScroll: true });
  if (route.focus) panel.querySelector("[data-reveals]")?.dispatchEvent(new CustomEvent("reveal", { detail: route.focus }));
  main.setAttribute("aria-busy", "false");
}

const unreadable = (error) => [
  { kind: "paragraph", tone: "callout warn", text: `This part needs a whole file and a browser from 2023 or later (${error}).` },
];

function openView(view) {
  current.view = view;
  const tabs = view.tabs.map(({ id, label }) =>
    h("button", { type: "button", role: "tab", id: `tab-${id}`, "aria-controls": "panel", onclick: () => go({ tab: id }) }, label),
  );
  const onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const next = tabs[(tabs.indexOf(event.target) + step + tabs.length) % tabs.length];
    next.focus();
    next.click();
  };
  main.replaceChildren();
  dress(main, null, [
    view.title && h("h1", null, view.title),
    view.facts.length > 0 && h("p.facts", null, view.facts.map((fact) => h("span", null, text(fact)))),
    tabs.length > 1 && h("div.tabs", { role: "tablist", onkeydown }, tabs),
    panel,
  ]);
  markEntry();
}

function openTab(tab, widgets) {
  current.tab = tab;
  panel.removeAttribute("role");
  panel.removeAttribute("aria-labelledby");
  for (const button of main.querySelectorAll("[role=tab]")) {
    const chosen = button.id === `tab-${tab.id}`;
    dress(button, { "aria-selected": String(chosen), tabindex: chosen ? 0 : -1 }, []);
    if (chosen) dress(panel, { role: "tabpanel", "aria-labelledby": button.id }, []);
  }
  panel.replaceChildren(...draw(widgets));
  scrollTo(0, 0);
}

function markEntry() {
  for (const entry of nav.querySelectorAll("a")) {
    entry.setAttribute("aria-current", entry.dataset.view === current.view.id ? "page" : "false");
  }
}

function drawEntries() {
  const entries = PAGE.entries.slice(0, MOST_ENTRIES).map(({ view, label, note, figure, share, nested }) =>
    link({ view }, { "data-view": view, title: label, class: nested ? "nested" : null },
      h("span.label", null, label), h("span.figure", null, figure),
      note && h("span.sub", null, text(note)), share !== null && meter(share)),
  );
  const rest = PAGE.entries.length - entries.length;
  dress(nav, null, [entries, rest > 0 && h("p.note", null, `${rest} more are in the overview.`)]);
  nav.hidden = entries.length < 2;
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  document.getElementById("theme").textContent = dark ? "Light" : "Dark";
  for (const canvas of document.querySelectorAll("canvas")) canvas.dispatchEvent(new Event("repaint"));
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
setTheme(prefersDark.matches);
prefersDark.addEventListener("change", ({ matches }) => setTheme(matches));
document.getElementById("theme").addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
document.getElementById("skip").addEventListener("click", () => main.focus());
addEventListener("popstate", () => show(routeOf(location.hash)));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") tip.hide();
  const box = event.key === "/" && event.target.tagName !== "INPUT" && main.querySelector("input[type=search]");
  if (!box) return;
  event.preventDefault();
  box.focus();
});
drawEntries();
show(routeOf(location.hash));
