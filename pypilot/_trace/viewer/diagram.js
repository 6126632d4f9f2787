"use strict";
// Draws the processes, channels and bundles as SVG. Looks are attributes, so a saved copy has them.

const LINE_WIDTH = { least: 1.2, most: 3.5 };
const ARROW_HEAD = 9;
const DIAGRAM_SCALE = { small: { least: 0.55, most: 1.2 }, enlarged: { least: 0.8, most: 2 } };
// Below the first, a card moves aside to make room. Down to the second, all of the diagram shows.
const ROOMY_SCALE = 0.75;
const LEAST_WHOLE_SCALE = 0.35;
const CAPTION_HEIGHT = 16;
const BUNDLE_COLOURS = {
  gatherer: "reading",
  reducer: "reading",
  selector: "selecting",
  team: "meeting",
  communicator: "meeting",
};

class Diagram {
  constructor(trace, state) {
    this.trace = trace;
    this.state = state;
    this.show();
    new ResizeObserver(() => this.fit()).observe(byId("diagram-card"));
    window.addEventListener("resize", () => this.arrange());
    byId("save-svg").addEventListener("click", () => this.save());
    byId("enlarge").addEventListener("click", () => this.toggleSize());
    state.on("theme mode", () => this.show());
    state.on("selection", () => this.markSelection());
  }

  get enlarged() {
    return byId("diagram-card").classList.contains("enlarged");
  }

  show() {
    this.picture = this.draw(this.enlarged ? [] : foldableGroups(this.trace));
    refill(byId("diagram"), this.picture);
    this.arrange();
    this.markSelection();
    this.centreOn(
      this.picture.querySelector(".process.culprit") ?? this.picture.querySelector(".process"),
    );
  }

  draw(groups) {
    const { boxes, lines, width, height } = layOutDiagram(this.trace, groups);
    this.heaviest = lines.reduce((most, line) => Math.max(most, this.weightOf(line)), 1);
    const size = { width: Math.max(width, 220), height: height + CAPTION_HEIGHT };
    const caption = lines.length
      ? "Data follows the arrows; thicker is more."
      : "This run has no channels.";
    return svg(
      "svg",
      {
        ...size,
        viewBox: `0 0 ${size.width} ${size.height}`,
        "font-family": THEME.sans,
        "font-size": 12,
        "text-anchor": "middle",
        // Otherwise Firefox does not shrink the letters that no font has along with their box.
        "text-rendering": "geometricPrecision",
      },
      svg("rect", { ...size, fill: THEME.paper }),
      svg(
        "g",
        { transform: `translate(${(size.width - width) / 2})` },
        lines.map((line) => this.line(line)),
        boxes.map((member) => this.box(member)),
      ),
      svg("text", { x: size.width / 2, y: height + 8, fill: THEME.soft, "font-size": 10 }, caption),
    );
  }

  /** Bytes, and one for each message so that empty ones count too. */
  weightOf(line) {
    const { bytes, messages, calls } = this.trace.trafficOn(line.routes);
    return bytes + messages + calls;
  }

  colourOf(bundle) {
    if (!bundle) return THEME.soft;
    return THEME[BUNDLE_COLOURS[bundle.kind] ?? "writing"];
  }

  group(part, alarmed, description, ...children) {
    const attributes = {
      role: "button",
      class: `${part.type}${alarmed ? " culprit" : ""}`,
      "data-index": part.index,
      ...pressable(() => (part.type === "folded" ? this.toggleSize() : this.state.choose(part))),
    };
    return svg("g", attributes, svg("title", {}, xmlText(description)), children);
  }

  line(line) {
    const [from, to] = line.ends;
    const weight = this.weightOf(line);
    const { stuck } = line;
    const colour = stuck ? THEME.alarm : this.colourOf(line.bundle);
    const width =
      LINE_WIDTH.least + (LINE_WIDTH.most - LINE_WIDTH.least) * Math.sqrt(weight / this.heaviest);
    const head = to.own.part.type === "bundle" || line.bundle?.isTeam ? 0 : ARROW_HEAD;
    const tail = to.x + to.outward * head;
    const d = courseOf(line, tail);
    const wing = 3 + width / 2;
    const traffic = formatTraffic(this.trace.trafficOn(line.routes));
    return this.group(
      line.part,
      stuck,
      `${this.trace.nameOf(line.part)}: ${traffic}`,
      svg("path", {
        d,
        class: "margin",
        fill: "none",
        stroke: THEME.paper,
        "stroke-opacity": 0,
        "stroke-width": 9,
      }),
      svg("path", {
        d,
        fill: "none",
        stroke: colour,
        "stroke-width": width,
        "stroke-dasharray": !weight && "4 3",
      }),
      head > 0 &&
        svg("path", { d: `M${to.x} ${to.y}L${tail} ${to.y - wing}V${to.y + wing}Z`, fill: colour }),
      line.labelAt && this.lineLabel(line),
    );
  }

  lineLabel({ label, labelAt, stuck }) {
    const halo = {
      stroke: THEME.paper,
      "stroke-width": 4,
      "stroke-linejoin": "round",
      "paint-order": "stroke",
    };
    return svg(
      "text",
      { ...labelAt, ...halo, "font-size": 10, fill: stuck ? THEME.alarm : THEME.ink },
      xmlText(label),
    );
  }

  box({ part, titles, subtitles, x, y, width, height }) {
    const bundle = part.type === "bundle" && this.trace.bundles[part.index];
    const culprit = !bundle && this.trace.culprits.includes(part.index);
    const ink = culprit ? THEME.alarm : THEME.ink;
    const look = bundle
      ? { rx: 13, fill: THEME.paper, stroke: this.colourOf(bundle), "stroke-width": 1.5 }
      : {
          rx: 4,
          fill: THEME[culprit ? "alarm-tint" : "backdrop"],
          stroke: culprit ? ink : THEME.soft,
          "stroke-width": culprit ? 2 : 1,
        };
    const rows = [
      ...titles.map((text) => [text, { fill: ink, "font-weight": part.type === "process" && 600 }]),
      ...subtitles.map((text) => [text, { fill: culprit ? ink : THEME.soft, "font-size": 10 }]),
    ];
    const first = y + height / 2 + 4 - ((rows.length - 1) * BOX.lineHeight) / 2;
    return this.group(
      part,
      culprit,
      this.trace.nameOf(part),
      svg("rect", { x, y, width, height, ...look }),
      rows.map(([text, style], row) =>
        svg("text", { x: x + width / 2, y: first + row * BOX.lineHeight, ...style }, xmlText(text)),
      ),
    );
  }

  /** A tall diagram moves under the details. For a wide one, the findings do. */
  arrange() {
    const cards = [byId("diagram-card"), byId("findings-card")];
    const moveAside = (moved) => {
      for (const card of cards) {
        const home = card === moved ? byId("side") : document.querySelector("main");
        if (card.parentNode !== home) home[card === cards[0] && !moved ? "prepend" : "append"](card);
      }
      return this.fittingScale();
    };
    if (!this.enlarged) {
      const usual = moveAside(null);
      if (usual > 0 && usual < ROOMY_SCALE && window.innerWidth > 900) {
        const scales = cards.map(moveAside);
        const best = Math.max(...scales);
        moveAside(best > 1.1 * usual ? cards[scales.indexOf(best)] : null);
      }
    }
    this.fit();
  }

  /** It is below 0 while the diagram is hidden. */
  fittingScale() {
    const { offsetWidth, offsetHeight } = byId("diagram");
    const { width, height } = this.picture.viewBox.baseVal;
    return Math.min((offsetWidth - 10) / width, (offsetHeight - 10) / height);
  }

  fit() {
    const fitting = this.fittingScale();
    if (fitting < 0) return;
    const { width, height } = this.picture.viewBox.baseVal;
    const { least, most } = DIAGRAM_SCALE[this.enlarged ? "enlarged" : "small"];
    const showsAll = !this.enlarged && fitting >= LEAST_WHOLE_SCALE;
    const scale = clamp(fitting, showsAll ? 0 : least, most);
    filled(this.picture, { width: width * scale, height: height * scale }, []);
  }

  /** Scrolls the diagram alone, where `scrollIntoView` would move a notebook around it too. */
  centreOn(node) {
    const holder = byId("diagram");
    const [inner, outer] = [node, holder].map((element) => element.getBoundingClientRect());
    holder.scrollBy(inner.x - outer.x - outer.width / 3, inner.y - outer.y - outer.height / 2);
  }

  toggleSize() {
    byId("diagram-card").classList.toggle("enlarged");
    byId("enlarge").textContent = this.enlarged ? "Shrink" : "Enlarge";
    this.show();
  }

  markSelection() {
    const { selection } = this.state;
    const site = selection?.type === "call" && this.trace.siteOf(selection.index);
    const chosen = site
      ? { type: site.bundle === null ? "channel" : "bundle", index: site.bundle ?? site.channel }
      : selection;
    for (const node of this.picture.querySelectorAll(".chosen")) node.classList.remove("chosen");
    for (const node of this.picture.querySelectorAll(
      `.${chosen?.type}[data-index="${chosen?.index}"]`,
    )) {
      node.classList.add("chosen");
    }
  }

  save() {
    // A saved copy is bound for paper or slides, so it is light.
    const { isDark } = THEME;
    useTheme(false);
    const text = new XMLSerializer().serializeToString(this.draw([]));
    useTheme(isDark);
    const file = new Blob([text], { type: "image/svg+xml" });
    html("a", { href: URL.createObjectURL(file), download: "pypilot-diagram.svg" }).click();
  }
}

/** The path of a line, as far as `tail`, where its arrowhead begins. */
function courseOf({ ends: [from, to], bow, via }, tail) {
  const start = `M${from.x} ${from.y}`;
  const curve = (x1, y1, x2, y2, bend = (x1 + x2) / 2) =>
    `C${bend} ${y1} ${bend} ${y2} ${x2} ${y2}`;
  if (!via) return start + curve(from.x, from.y, tail, to.y, bow && from.x + 1.25 * bow);
  const [near, far] = from.x < tail ? [via.x, via.x + via.width] : [via.x + via.width, via.x];
  return `${start}${curve(from.x, from.y, near, via.y)}H${far}${curve(far, via.y, tail, to.y)}`;
}

/** XML allows no control characters, not even escaped. */
const xmlText = (text) => text.replace(/[\u0000-\u001f\ufffe\uffff]/g, "\ufffd");
