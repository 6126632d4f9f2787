"use strict";
// Describes whatever is selected, and in brief whatever is under the pointer.

const MOST_LINKS = 8;
const LINES_AROUND = 2;
const OUTCOME_WORDS = {
  [OUTCOME.nothing]: "no message came",
  [OUTCOME.closed]: "the channel was closed",
  [OUTCOME.failed]: "raised an exception",
  [OUTCOME.refused]: "took the message, then raised an exception",
  [OUTCOME.open]: "has not returned",
};

function briefOf(trace, item) {
  const { from, to } = trace.extentOf(item);
  if (item.type === "computing") return `computing · ${formatDuration(to - from)}`;
  if (item.type === "attempt") {
    const { call, state, error } = trace.attempt(item.index);
    return `${call} · ${formatDuration(to - from)} · ${state}\n${error}`.trim();
  }
  if (item.type !== "call") return shortened(trace.remarkOf(item).text, 300);
  const place = trace.placeOf(item.index);
  return `${trace.siteOf(item.index).label} · ${formatDuration(to - from)}\n${place.label}  ${shortened(place.text, 80)}`;
}

function sourceOf(place, around = LINES_AROUND) {
  if (!place.file) return null;
  const rows = place.source
    .map((text, offset) => ({ text, number: place.first_line + offset }))
    .filter(({ number }) => Math.abs(number - place.line) <= around);
  const indent = Math.min(
    ...rows.filter(({ text }) => text.trim()).map(({ text }) => text.search(/\S/)),
  );
  const lines = rows.map(({ text, number }) =>
    html(
      "div",
      { "data-line": number, class: number === place.line && "current" },
      text.slice(indent),
    ),
  );
  return html(
    "figure",
    { class: "source" },
    html("figcaption", { title: place.file }, place.label),
    html("pre", {}, lines),
  );
}

/** Facts that have no value are left out. */
function factList(facts) {
  const known = Object.entries(facts).filter(([, value]) => value && value.length !== 0);
  return html(
    "dl",
    {},
    known.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]),
  );
}

class Details {
  constructor(trace, state) {
    this.trace = trace;
    this.state = state;
    state.on("selection mode", () => this.show());
    this.show();
  }

  show() {
    const { selection } = this.state;
    const [title, ...body] = selection ? this[selection.type](selection) : this.nothing();
    const placed = selection && this.trace.extentOf(selection);
    const zoom =
      placed &&
      html("button", { type: "button", click: () => this.state.zoomToSelection() }, "Zoom to it");
    refill(byId("details-heading"), html("h2", { title }, title), zoom);
    refill(byId("details"), body);
    byId("details").scrollTop = 0;
  }

  nothing() {
    if (!this.state.showsCalls) {
      return ["Details", hint("Click a task in the timeline to see its input, time and outcome.")];
    }
    return [
      "Details",
      html(
        "p",
        { class: "hint" },
        "Click a call in the timeline to see its line of source, its value and what it waited for.",
      ),
      html("p", { class: "hint" }, "Click a process, channel or bundle to show only its traffic."),
    ];
  }

  linkTo(call) {
    const { trace } = this;
    const text = `${trace.names[trace.processOf(call)]}'s ${trace.siteOf(call).call} at ${trace.placeOf(call).label}`;
    return link(text, () => this.state.reveal({ type: "call", index: call }));
  }

  timing(item) {
    const { from, to } = this.trace.extentOf(item);
    const moment = formatMoment(
      from,
      Math.max(1, Math.min(to - from, from) / 10 || from / 1000, from / 1e6),
    );
    return to > from ? `${formatDuration(to - from)}, from ${moment}` : moment;
  }

  call(item) {
    const { trace } = this;
    const { calls, messages } = trace;
    const call = item.index;
    const site = trace.siteOf(call);
    const reads = site.kind === "reading";
    const own = trace.messagesOf(call);
    const peers = trace.peersOfCall(call);
    const unread = reads ? 0 : own.filter((m) => messages.read[m] === NONE).length;
    const links = peers.slice(0, MOST_LINKS).map((peer) => this.linkTo(peer));
    if (peers.length > MOST_LINKS) links.push(`and ${peers.length - MOST_LINKS} more`);
    if (unread) links.push(peers.length ? `${unread} unread` : "nobody");
    const value = this.valueOf(call, reads ? own.map((m) => messages.write[m]) : []);
    const size = own.length > 0 && formatSize(own.reduce((sum, m) => sum + messages.size[m], 0));
    const cause = calls.cause[call];
    return [
      `${trace.names[trace.processOf(call)]}: ${site.call} on '${site.target}'`,
      factList({
        Outcome: this.outcomeOf(call),
        [site.isOnTeam ? "Options" : "Format"]: site.format && html("code", {}, site.format),
        Message: trace.addresses[calls.address[call]],
        [site.kind === "selecting" ? "Repeats" : "Value"]: value && html("code", {}, value),
        Size: size,
        [site.kind === "meeting" ? "With" : reads ? "Written by" : "Read by"]: links,
        Completes: rowsWith(calls.completer, call)
          .slice(0, MOST_LINKS)
          .map((early) => this.linkTo(early)),
        "Completed by": calls.completer[call] !== NONE && this.linkTo(calls.completer[call]),
        Time: this.timing(item),
        Waited: cause !== NONE &&
          calls.waited[call] > 0 && [
            `${formatDuration(calls.waited[call])} for `,
            this.linkTo(cause),
          ],
      }),
      sourceOf(trace.placeOf(call)),
    ];
  }

  outcomeOf(call) {
    const { trace } = this;
    const site = trace.siteOf(call);
    const outcome = trace.calls.outcome[call];
    const blocked = trace.blockedCalls.get(call);
    if (blocked?.peers.length) {
      const text = `has not returned; waits for ${trace.peersOf(blocked)}`;
      return html("span", { class: trace.alarming && "alarm" }, text);
    }
    if (outcome < 0) return OUTCOME_WORDS[outcome];
    if (site.kind !== "selecting") return false;
    return site.isOnTeam ? "yes" : `'${trace.routes[site.routes[outcome]]?.name}' was ready`;
  }

  attempt(item) {
    const { trace } = this;
    const { name, input, label, state, outcome, error, details } = trace.attempt(item.index);
    const chain = trace.attemptsLike(item.index);
    const workerOf = (index) => trace.names[trace.attempts.lane[index]];
    const others = chain
      .filter((index) => index !== item.index)
      .slice(-MOST_LINKS)
      .map((index) =>
        link(
          `attempt ${trace.attempts.number[index]} on ${workerOf(index)}: ${trace.attempt(index).state}`,
          () => this.state.reveal({ type: "attempt", index }),
        ),
      );
    const ending = ["error", "failed"].includes(outcome) ? "failed" : `failed (${outcome})`;
    const words = {
      done: "done",
      retried: `${error ? ending : outcome}, and was tried again`,
      failed: ending,
      reused: "reused from the journal",
      unfinished: error ? `${ending}, with a retry left` : outcome || "has not ended",
    };
    return [
      label,
      factList({
        Function: html("code", {}, name),
        Input: input && html("code", {}, input),
        Outcome: html("span", { class: state === "failed" && "alarm" }, words[state]),
        Error: error && html("code", {}, error),
        Time: this.timing(item),
        On: workerOf(item.index),
        Attempt: chain.length > 1 && `${trace.attempts.number[item.index]} of ${chain.length}`,
        Others: others,
      }),
      details && html("pre", { class: "text" }, details),
    ];
  }

  /** A value is recorded once, by its writer. */
  valueOf(call, sends) {
    const previewOf = (index) => this.trace.previews[this.trace.calls.preview[index]];
    const writes = sends.filter((write) => write !== NONE && write !== call);
    if (previewOf(call) || writes.length === 0) return previewOf(call);
    const shown = writes.slice(0, MOST_LINKS).map(previewOf);
    if (this.trace.siteOf(writes[0]).call === "scatter") return `a share of ${shown[0]}`;
    return shown.join(" | ") + (writes.length > MOST_LINKS ? " | …" : "");
  }

  computing(item) {
    const { trace } = this;
    const { first, stop } = trace.lanes[item.process];
    const previous = item.next > first ? item.next - 1 : NONE;
    const next = item.next < stop ? item.next : NONE;
    return [
      `${trace.names[item.process]}: computing`,
      factList({
        Time: this.timing(item),
        After: previous === NONE ? "the process's start" : this.linkTo(previous),
        Before: next === NONE ? "the end of its lane" : this.linkTo(next),
      }),
      [previous, next]
        .filter((call) => call !== NONE)
        .slice(-1)
        .map((call) => sourceOf(trace.placeOf(call), Infinity)),
    ];
  }

  remark(item, what) {
    const { process, text, place } = this.trace.remarkOf(item);
    return [
      `${this.trace.names[process]}: ${what} at ${this.timing(item)}`,
      sourceOf(this.trace.places[place]),
      html("pre", { class: "text" }, text),
    ];
  }

  note(item) {
    return this.remark(item, "note");
  }

  failure(item) {
    return this.remark(item, "failed");
  }

  process({ index }) {
    const process = this.trace.findings.processes[index];
    const { name, busy } = this.trace.lanes[index];
    const part = (seconds) =>
      `${formatDuration(seconds * SECOND)} (${formatShare(seconds, this.trace.findings.seconds)})`;
    if (!process) return [name, factList({ Busy: part(busy) })];
    return [
      `Process ${name}`,
      factList({
        Rank: `${index} on ${process.host}`,
        State: process.state,
        Calls: formatCount(process.calls),
        Busy: part(process.busy_seconds),
        Waiting: part(process.waiting_seconds),
        "Passing messages": part(process.message_seconds),
        "Waited most for": process.waited_most_for,
      }),
    ];
  }

  channel(part) {
    const { name, writer, reader } = this.trace.findings.channels[part.index];
    return [`Channel '${name}'`, factList({ Writer: writer, Reader: reader, ...this.usage(part) })];
  }

  bundle(part) {
    const { name, kind, hub, channels, members, capacity, isTeam } = this.trace.bundles[part.index];
    const names = shortened(members.map((member) => this.trace.names[member]).join(", "), 400);
    if (isTeam) {
      const title = `${kind === "team" ? "Team" : "Communicator"} '${name}'`;
      return [title, factList({ Members: names, ...this.usage(part) })];
    }
    if (kind === "queue") {
      const ends = { Writer: this.trace.names[hub], Readers: names };
      const room = capacity === null ? "no limit" : formatCount(capacity);
      return [`Queue '${name}'`, factList({ ...ends, Capacity: room, ...this.usage(part) })];
    }
    const facts = {
      Kind: kind,
      Hub: this.trace.names[hub],
      Channels: formatCount(channels.length),
    };
    return [`Bundle '${name}'`, factList({ ...facts, ...this.usage(part) })];
  }

  usage(part) {
    const { trace } = this;
    const routes = new Set(trace.routesOf(part));
    const traffic = trace.trafficOn([...routes]);
    const sites = trace.sites.filter((site) => site.routes.some((route) => routes.has(route)));
    const distinct = (describe) =>
      [...new Set(sites.map(describe))].filter(Boolean).slice(0, MOST_LINKS).join(", ");
    return {
      Traffic: formatTraffic(traffic),
      Unread: traffic.unread && formatCount(traffic.unread),
      Formats: distinct((site) => site.format),
      "Used at": distinct((site) => trace.places[site.place].label),
    };
  }
}
