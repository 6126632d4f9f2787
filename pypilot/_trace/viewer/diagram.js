"use strict";
// Draws the processes, channels and bundles as SVG. Looks are attributes, so a saved copy has them.

const LINE_WIDTH = { least: 1.2, most: 5 };
const ARROW_HEAD = 9;
const DIAGRAM_SCALE = { least: 0.55, most: 1.2, enlarged: 2 };
const CAPTION_HEIGHT = 16;

class Diagram {
  constructor(trace, state) {
    this.trace = trace;
    this.state = state;
    this.stuck = new Set(
      trace.findings.ending.state === "deadlock"
        ? trace.blocked.flatMap((entry) => entry.channels)
        : [],
    );
    this.parts = [];
    const { boxes, lines, width, height } = layOutDiagram(trace);
    this.heaviest = lines.reduce((most, line) => Math.max(most, this.weightOf(line)), 1);
    this.size = { width: Math.max(width, 220), height: height + CAPTION_HEIGHT };
    const caption = lines.length
      ? "Data follows the arrows; thicker is more."
      : "This run has no channels.";
    this.picture = svg(
      "svg",
      {
        viewBox: `0 0 ${this.size.width} ${this.size.height}`,
        "font-family": THEME.sans,
        "font-size": 12,
        "text-anchor": "middle",
      },
      svg("rect", { ...this.size, fill: THEME.paper }),
      svg(
        "g",
        { transform: `translate(${(this.size.width - width) / 2})` },
        lines.map((line) => this.line(line)),
        boxes.map((member) => this.box(member)),
      ),
      svg(
        "text",
        { x: this.size.width / 2, y: height + 8, fill: THEME.soft, "font-size": 10 },
        caption,
      ),
    );
    byId("diagram").append(this.picture);

    this.fit();
    this.scrollTo(boxes[trace.culprits[0] ?? 0]);
    new ResizeObserver(() => this.fit()).observe(byId("diagram-card"));
    byId("save-svg").addEventListener("click", () => this.save());
    byId("enlarge").addEventListener("click", () => this.toggleSize());
    state.on("selection", () => this.markSelection());
  }

  /** Bytes, and one for each message so that empty ones count too. */
  weightOf(line) {
    const { bytes, messages } = this.trace.trafficOn(line.channels);
    return bytes + messages;
  }

  colourOf(bundle) {
    if (!bundle) return THEME.soft;
    return THEME[
      { broadcaster: "writing", scatterer: "writing", selector: "selecting" }[bundle.kind] ??
        "reading"
    ];
  }

  group(part, alarmed, description, ...children) {
    const attributes = {
      role: "button",
      class: `${part.type}${alarmed ? " culprit" : ""}`,
      ...pressable(() => this.state.choose(part)),
    };
    const node = svg("g", attributes, svg("title", {}, xmlText(description)), children);
    this.parts.push({ node, ...part });
    return node;
  }

  line(line) {
    const [from, to] = line.ends;
    const weight = this.weightOf(line);
    const stuck = line.channels.some((channel) => this.stuck.has(channel));
    const colour = stuck ? THEME.alarm : this.colourOf(line.bundle);
    const width =
      LINE_WIDTH.least + (LINE_WIDTH.most - LINE_WIDTH.least) * Math.sqrt(weight / this.heaviest);
    const head = to.own.part.type === "process" ? ARROW_HEAD : 0;
    const tail = to.x + to.outward * head;
    const d = courseOf(line, tail);
    const wing = 3 + width / 2;
    const traffic = formatTraffic(this.trace.trafficOn(line.channels));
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
      line.label && this.lineLabel(line, stuck),
    );
  }

  lineLabel({ ends: [from, to], label, bow, via }, stuck) {
    const y = (from.y + to.y) / 2;
    const place = bow
      ? { x: from.x + bow + 2, y: y + (from.y < to.y ? -2 : 9), "text-anchor": "start" }
      : via
        ? { x: via.x + via.width / 2, y: via.y - 5 }
        : { x: (from.x + to.x) / 2, y: y + 3 };
    const halo = {
      stroke: THEME.paper,
      "stroke-width": 4,
      "stroke-linejoin": "round",
      "paint-order": "stroke",
    };
    return svg(
      "text",
      { ...place, ...halo, "font-size": 10, fill: stuck ? THEME.alarm : THEME.ink },
      xmlText(label),
    );
  }

  box({ part, title, subtitle, x, y, width, height }) {
    const bundle = part.type === "bundle" && this.trace.bundles[part.index];
    const culprit = !bundle && this.trace.culprits.includes(part.index);
    const ink = culprit ? THEME.alarm : THEME.ink;
    const look = bundle
      ? { rx: height / 2, fill: THEME.paper, stroke: this.colourOf(bundle), "stroke-width": 1.5 }
      : {
          rx: 4,
          fill: THEME[culprit ? "alarm-tint" : "desk"],
          stroke: culprit ? ink : THEME.soft,
          "stroke-width": culprit ? 2 : 1,
        };
    const middle = x + width / 2;
    return this.group(
      part,
      culprit,
      this.trace.nameOf(part),
      svg("rect", { x, y, width, height, ...look }),
      svg(
        "text",
        { x: middle, y: y + (subtitle ? 15 : 17), fill: ink, "font-weight": !bundle && 600 },
        xmlText(title),
      ),
      subtitle &&
        svg(
          "text",
          {
            x: middle,
            y: y + 15 + BOX.lineHeight,
            fill: culprit ? ink : THEME.soft,
            "font-size": 10,
          },
          xmlText(subtitle),
        ),
    );
  }

  fit() {
    const { offsetWidth, offsetHeight } = byId("diagram");
    const { width, height } = this.size;
    const most = byId("diagram-card").classList.contains("enlarged")
      ? DIAGRAM_SCALE.enlarged
      : DIAGRAM_SCALE.most;
    this.scale = clamp(
      Math.min((offsetWidth - 20) / width, (offsetHeight - 10) / height),
      DIAGRAM_SCALE.least,
      most,
    );
    this.picture.setAttribute("width", width * this.scale);
    this.picture.setAttribute("height", height * this.scale);
  }

  scrollTo({ x, y }) {
    const holder = byId("diagram");
    holder.scrollTo(
      x * this.scale - holder.clientWidth / 3,
      y * this.scale - holder.clientHeight / 2,
    );
  }

  toggleSize() {
    const enlarged = byId("diagram-card").classList.toggle("enlarged");
    byId("enlarge").textContent = enlarged ? "Shrink" : "Enlarge";
  }

  markSelection() {
    const { selection } = this.state;
    const site = selection?.type === "call" && this.trace.siteOf(selection.index);
    const chosen = site
      ? { type: site.bundle === null ? "channel" : "bundle", index: site.bundle ?? site.channel }
      : selection;
    for (const { node, type, index } of this.parts) {
      node.classList.toggle("chosen", type === chosen?.type && index === chosen.index);
    }
  }

  save() {
    const copy = filled(this.picture.cloneNode(true), this.size, []);
    const file = new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" });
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
