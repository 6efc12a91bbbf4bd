// Keeps the page current by fetching it again and patching in what changed.
const INTERVAL = 3000;
const toggle = document.getElementById("live");
let paused = false;

function show(state) {
  toggle.textContent = state;
  toggle.dataset.state = state.toLowerCase();
}

// In place, so that focus, scrolling, typed text and opened tracebacks survive.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  // A changed form is replaced, so that a click in progress cannot land on another job's button.
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE || old.nodeName === "FORM") {
    old.replaceWith(fresh);
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const olds = [...old.childNodes];
  const news = [...fresh.childNodes];
  news.forEach((node, at) => (olds[at] ? patch(olds[at], node) : old.append(node)));
  olds.slice(news.length).forEach((node) => node.remove());
}

const resting = () => paused || document.hidden || !getSelection().isCollapsed;

async function refresh() {
  const began = performance.now();
  if (!resting()) {
    try {
      const response = await fetch(location.origin + location.pathname + location.search);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!resting()) {
        patch(document.querySelector("main"), page.querySelector("main"));
        show(response.status < 500 ? "Live" : "Offline");
      }
    } catch {
      if (!paused) show("Offline");
    }
  }
  // A slow store is asked less often.
  setTimeout(refresh, Math.max(INTERVAL, 10 * Math.min(performance.now() - began, INTERVAL)));
}

toggle.addEventListener("click", () => {
  paused = !paused;
  show(paused ? "Paused" : "Live");
});
toggle.hidden = false;
show("Live");
setTimeout(refresh, INTERVAL);
