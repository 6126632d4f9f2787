"use strict";
// Unpacks what page.py packed, and answers questions about it.

const NONE = -1;
const OUTCOME = { nothing: -1, closed: -2, failed: -3, refused: -4, open: -5 };
const KINDS = ["reading", "writing", "selecting", "meeting"];
const TASK_STATES = ["done", "retried", "failed", "reused", "unfinished"];
const ATTEMPT_TEXTS = ["function", "input", "outcome", "error", "details", "call"];

async function unpack(base64) {
  const binary = atob(base64);
  const packed = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) packed[i] = binary.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());

  let at = 4 + new DataView(bytes.buffer).getUint32(0, true);
  const data = JSON.parse(new TextDecoder().decode(bytes.subarray(4, at)));
  for (const [name, type, count] of data.columns) {
    const column = type === "float64" ? new Float64Array(count) : new Int32Array(count);
    const target = new Uint8Array(column.buffer);
    const width = column.BYTES_PER_ELEMENT;
    for (let plane = 0; plane < width; plane++) {
      for (let i = plane; i < target.length; i += width) target[i] = bytes[at++];
    }
    const [table, field] = name.split(".");
    (data[table] ??= {})[field] = column;
  }
  return data;
}

/** The first index from `low` to before `high` at which a rising column exceeds `value`. */
function firstAbove(column, value, low = 0, high = column.length) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (column[middle] > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

function rowsWith(column, value) {
  const found = [];
  for (let row = -1; (row = column.indexOf(value, row + 1)) !== NONE;) found.push(row);
  return found;
}

/** A lane's bars that touch a span of time, as the first and the one after the last. */
function rowsBetween({ start, end, bounds }, process, from, to) {
  const [first, stop] = [bounds[process], bounds[process + 1]];
  return [firstAbove(end, from - 1, first, stop), firstAbove(start, to, first, stop)];
}

/**
 * `calls`, `attempts` and `pauses` are tables of bars, with a column for each field. A bar's `kind`
 * is a place in its table's `kinds`, and `bounds` says where each lane's rows begin.
 * A route is what a call is made on: the channels come first, and then the bundles.
 */
class Trace {
  constructor(data) {
    Object.assign(this, data);
    const { calls, attempts, pauses, findings } = this;
    this.count = calls.start.length;
    this.names = this.lanes.map((lane) => lane.name);
    this.laneStops = this.lanes.map((lane) => lane.stop);
    this.blockedCalls = new Map(this.blocked.map((entry) => [entry.call, entry]));
    this.alarming = ["deadlock", "failed"].includes(findings.ending.state);
    this.hasTasks = findings.tasks !== null;
    this.findRoutes();

    const kindOfSite = this.sites.map((site) => KINDS.indexOf(site.kind));
    calls.kind = new Uint8Array(this.count);
    this.pollLoops = []; // the polls that were repeated
    for (let i = 0; i < this.count; i++) {
      if (calls.polled[i]) this.pollLoops.push(i);
      calls.kind[i] = kindOfSite[calls.site[i]];
    }
    pauses.kind = new Uint8Array(pauses.start.length);
    const boundsOf = ({ lane }) => [0, ...this.lanes.map((_, own) => firstAbove(lane, own))];
    Object.assign(calls, { kinds: KINDS, bounds: [0, ...this.laneStops] });
    Object.assign(attempts, { kinds: TASK_STATES, bounds: boundsOf(attempts) });
    Object.assign(pauses, { kinds: ["dimmed"], bounds: boundsOf(pauses) });
    for (const table of [calls, attempts, pauses]) {
      table.end = table.start.map((start, row) => start + table.length[row]);
    }
  }

  findRoutes() {
    const { channels, bundles, findings } = this;
    const degrees = this.lanes.map(() => 0);
    for (const { writer, reader } of channels) for (const end of [writer, reader]) degrees[end]++;
    this.routes = channels.map(({ writer, reader }, index) => {
      const ends = [writer, reader];
      const least = Math.min(degrees[writer], degrees[reader]);
      const outerEnds = ends.filter((end) => degrees[end] === least);
      return { ...findings.channels[index], type: "channel", index, ends, outerEnds };
    });
    const teams = findings.teams.values();
    const rows = { team: teams, communicator: teams, queue: findings.queues.values() };
    bundles.forEach((bundle, index) => {
      const row = rows[bundle.kind]?.next().value;
      const ends = [bundle.hub, ...bundle.members];
      bundle.isTeam = rows[bundle.kind] === teams;
      bundle.routes = row ? [this.routes.length] : bundle.channels;
      this.routes.push({ ...row, type: "bundle", index, ends, outerEnds: bundle.members });
    });
    for (const site of this.sites) {
      const bundle = bundles[site.bundle];
      site.routes = bundle ? bundle.routes : [site.channel];
      site.isOnTeam = Boolean(bundle?.isTeam);
      site.target = (bundle ?? channels[site.channel]).name;
      site.label = `${site.call} ${site.target}`;
    }
  }

  siteOf(call) {
    return this.sites[this.calls.site[call]];
  }

  placeOf(call) {
    return this.places[this.siteOf(call).place];
  }

  processOf(call) {
    return firstAbove(this.laneStops, call);
  }

  /** The table of an item of that type, if it is a bar. */
  tableOf(type) {
    return { call: this.calls, attempt: this.attempts }[type];
  }

  /** The attempt that is in progress at a time, or else the nearest within the slack. */
  attemptAt(process, time, slack) {
    const [first, stop] = rowsBetween(this.attempts, process, time - slack, time + slack);
    if (stop <= first) return null;
    const index = Math.max(first, firstAbove(this.attempts.start, time, first, stop) - 1);
    return { type: "attempt", index };
  }

  attempt(index) {
    const { attempts, texts } = this;
    const [name, input, outcome, error, details, call] = ATTEMPT_TEXTS.map(
      (field) => texts[attempts[field][index]],
    );
    const state = TASK_STATES[attempts.kind[index]];
    return { name, input, outcome, error, details, call, state, label: `${name}(${input})` };
  }

  /** All attempts at the same task, in order. */
  attemptsLike(index) {
    const { previous } = this.attempts;
    const chain = [index];
    while (previous[chain[0]] !== NONE) chain.unshift(previous[chain[0]]);
    while ((index = previous.indexOf(index)) !== NONE) chain.push(index);
    return chain;
  }

  /** The calls at the other end of a call's messages, or those of its team's other members. */
  peersOfCall(call) {
    const { round } = this.calls;
    if (round[call] !== NONE) return rowsWith(round, round[call]).filter((peer) => peer !== call);
    const { write, read } = this.messages;
    return this.messagesOf(call)
      .map((message) => (write[message] === call ? read : write)[message])
      .filter((peer) => peer !== NONE);
  }

  /** The call in progress at a time, or else the computing between two calls. */
  itemAt(process, time, slack = 0) {
    const { start, end } = this.calls;
    const lane = this.lanes[process];
    const next = firstAbove(start, time, lane.first, lane.stop);
    const sinceLast = next > lane.first ? time - end[next - 1] : Infinity;
    const untilNext = next < lane.stop ? start[next] - time : Infinity;
    // A call too thin to hit wins over a wide neighbour.
    const thin = (call) => this.calls.length[call] < 2 * slack;
    if (untilNext <= slack && thin(next) && (untilNext < sinceLast || !thin(next - 1))) {
      return { type: "call", index: next };
    }
    if (sinceLast <= 0 || (sinceLast <= slack && thin(next - 1)))
      return { type: "call", index: next - 1 };
    for (
      let poll = next - 1;
      poll >= lane.first && this.calls.outcome[poll] === OUTCOME.nothing;
      poll--
    ) {
      if (time <= start[poll] + this.calls.polled[poll]) return { type: "call", index: poll };
    }
    return time >= lane.start && time <= lane.end ? { type: "computing", process, next } : null;
  }

  /** Where an item lies in the timeline; null for a process, channel or bundle. */
  extentOf(item) {
    const { start, end } = this.calls;
    if (item.type === "call") {
      const from = start[item.index];
      return {
        process: this.processOf(item.index),
        from,
        to: Math.max(end[item.index], from + this.calls.polled[item.index]),
      };
    }
    if (item.type === "attempt") {
      const { lane, start, end } = this.attempts;
      return { process: lane[item.index], from: start[item.index], to: end[item.index] };
    }
    if (item.type === "computing") {
      const lane = this.lanes[item.process];
      const from = item.next > lane.first ? end[item.next - 1] : lane.start;
      return {
        process: item.process,
        from,
        to: item.next < lane.stop ? start[item.next] : lane.end,
      };
    }
    const remark = this.remarkOf(item);
    return remark ? { process: remark.process, from: remark.time, to: remark.time } : null;
  }

  remarkOf({ type, index }) {
    return { note: this.notes, failure: this.failures }[type]?.[index];
  }

  messagesOf(call) {
    const { write, read } = this.messages;
    return [...new Set([...rowsWith(write, call), ...rowsWith(read, call)])];
  }

  /** The routes that a process, channel or bundle stands for. */
  routesOf({ type, index }) {
    if (type === "channel") return [index];
    if (type === "bundle") return this.bundles[index].routes;
    return this.routes.flatMap(({ name, ends }, route) =>
      name !== undefined && ends.includes(index) ? [route] : [],
    );
  }

  nameOf({ type, index, name }) {
    if (type === "folded") return name;
    return type === "process" ? this.names[index] : this[`${type}s`][index].name;
  }

  trafficOn(routes) {
    const sum = (field) => routes.reduce((total, r) => total + (this.routes[r][field] ?? 0), 0);
    const fields = ["messages", "calls", "bytes", "unread"];
    return Object.fromEntries(fields.map((field) => [field, sum(field)]));
  }

  peersOf(blocked, most = 3) {
    return listed(
      blocked.peers.map((peer) => this.names[peer]),
      most,
    );
  }
}
