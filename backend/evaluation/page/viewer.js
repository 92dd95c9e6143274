// The ranked list of views, the wipe between two pictures of one, and all its pictures below.

const TRUTH = "truth";
const LAYERS = {
  image: "Colour",
  flip: "FLIP error",
  depth_error: "Depth error",
  uncertainty: "Uncertainty",
};
const [left, right, layer, zoom, wipe, stage, rankScore, rankMethod] = [
  "left", "right", "layer", "zoom", "wipe", "stage", "rank-score", "rank-method",
].map(byId);
const layers = Object.keys(LAYERS).filter((kind) =>
  data.views.some((view) => view.results.some((result) => result.pictures[kind])));
let view;
let focus = [50, 50];  // the point that zooming enlarges, in percent

function offer(select, choices, chosen) {
  select.append(...choices.map(([value, text]) => html("option", { value }, text)));
  select.value = chosen;
}

function rankViews() {
  const { key, higherIsBetter } = data.scores[rankScore.value];
  const resultOf = (each) => each.results[rankMethod.value];
  const badness = (each) => (higherIsBetter ? -1 : 1) * resultOf(each).values[key];
  const scored = (each) => key in resultOf(each).values;
  const ranked = [
    ...data.views.filter(scored).sort((a, b) => badness(b) - badness(a)),
    ...data.views.filter((each) => !scored(each)),
  ];
  byId("views").replaceChildren(...ranked.map((each) => {
    const choice = html("input", { type: "radio", name: "view" });
    choice.checked = each === ranked[0];
    choice.addEventListener("change", () => showView(each));
    const thumbnail = each.truth ? html("img", { src: each.truth, alt: "", loading: "lazy" }) : "";
    const score = html("span", { class: "score" }, resultOf(each).texts[key] ?? "–");
    return html("label", {}, choice, thumbnail, html("span", { class: "name" }, each.name), score);
  }));
  byId("views").scrollTop = 0;
  showView(ranked[0]);
}

function showView(chosen) {
  view = chosen;
  byId("frame").style.setProperty("--aspect", view.width / view.height);
  showWipe();
  showSheet();
}

// A method without the chosen map, and the truth, show their colour instead.
function pictureOf(side) {
  if (side === TRUTH) return { src: view.truth, title: "Truth" };
  const { pictures } = view.results[side];
  const { label } = data.methods[side];
  if (layer.value === "image") return { src: pictures.image, title: label };
  const name = LAYERS[layer.value];
  return layer.value in pictures
    ? { src: pictures[layer.value], title: `${label}: ${name}` }
    : { src: pictures.image, title: `${label} (no ${name.toLowerCase()} map)` };
}

function showWipe() {
  byId("frame").hidden = !view.truth;
  byId("legend").hidden = !view.truth || layer.value === "image";
  if (!view.truth) {
    byId("caption").textContent = `${view.name}: the page had no room for its pictures.`;
    return;
  }
  for (const side of [left, right]) {
    const { src, title } = pictureOf(side.value);
    Object.assign(byId(`${side.id}-picture`), { src, alt: `${view.name}, ${title}` });
    byId(`${side.id}-tag`).textContent = title;
  }
  const full = data.fullScales[layer.value];
  byId("full-scale").textContent = layer.value === "flip" ? full : `${100 * full}% of the depth`;
}

function showCaption({ target: picture }) {
  const reduced = picture.naturalWidth < view.width;
  const size = `${picture.naturalWidth} × ${picture.naturalHeight}`;
  byId("caption").textContent = view.name + (reduced ? `, reduced to ${size} for this page` : "");
  stage.classList.toggle("exact", !reduced);
}

function showSheet() {
  byId("sheet").replaceChildren(...view.results.map((result, method) => {
    const { label } = data.methods[method];
    const pictures = Object.entries(result.pictures).map(([kind, src]) => {
      const title = `Show ${LAYERS[kind]} of ${label} on the right`;
      const button = html("button", { type: "button", title },
        html("img", { src, alt: "" }), LAYERS[kind]);
      button.addEventListener("click", () => {
        [right.value, layer.value] = [method, kind];
        showWipe();
        stage.scrollIntoView({ block: "nearest" });
      });
      return button;
    });
    const scores = data.scores.filter(({ key }) => key in result.texts)
      .map(({ key, title }) => html("span", {}, `${title} `, html("b", {}, result.texts[key])));
    return html("div", { class: "card" },
      html("h3", {}, html("span", { class: `dot ${seriesClass(method)}` }), label),
      html("p", { class: "keys quiet" }, ...scores),
      html("div", { class: "pictures" }, ...pictures));
  }));
}

function moveWipe(percent) {
  wipe.value = percent;
  stage.style.setProperty("--wipe", `${wipe.value}%`);
}

function moveFocus(point) {
  focus = point.map((percent) => Math.min(Math.max(percent, 0), 100));
  stage.style.setProperty("--focus", `${focus[0]}% ${focus[1]}%`);
}

function nudgeFocus(event) {
  const steps = { ArrowLeft: [-5, 0], ArrowRight: [5, 0], ArrowUp: [0, -5], ArrowDown: [0, 5] };
  if (!(event.key in steps)) return;
  event.preventDefault();
  moveFocus(focus.map((percent, axis) => percent + steps[event.key][axis]));
}

// Dragging moves the wipe or, while zoomed in, the point that is enlarged.
function drag(event) {
  if (!event.buttons) return;
  stage.setPointerCapture(event.pointerId);
  const box = stage.getBoundingClientRect();
  const x = 100 * (event.clientX - box.left) / box.width;
  const y = 100 * (event.clientY - box.top) / box.height;
  if (zoom.value === "1") moveWipe(x);
  else moveFocus([x, y]);
}

const methodChoices = data.methods.map(({ label }, index) => [index, label]);
offer(left, [[TRUTH, "Truth"], ...methodChoices], TRUTH);
offer(right, [[TRUTH, "Truth"], ...methodChoices], 0);
offer(layer, layers.map((kind) => [kind, LAYERS[kind]]), "image");
offer(rankScore, data.scores.map(({ title }, index) => [index, title]), 0);
offer(rankMethod, methodChoices, 0);

for (const select of [left, right, layer]) select.addEventListener("change", showWipe);
for (const type of ["pointerdown", "pointermove"]) stage.addEventListener(type, drag);
stage.addEventListener("keydown", nudgeFocus);
rankScore.addEventListener("change", rankViews);
rankMethod.addEventListener("change", () => {
  right.value = rankMethod.value;
  rankViews();
});
zoom.addEventListener("change", () => {
  stage.style.setProperty("--zoom", zoom.value);
  const zoomed = stage.classList.toggle("zoomed", zoom.value !== "1");
  if (zoomed) stage.tabIndex = 0;
  else stage.removeAttribute("tabindex");
});
wipe.addEventListener("input", () => moveWipe(wipe.value));
byId("right-picture").addEventListener("load", showCaption);
rankViews();
