"use strict";
// Unpacks what page.py packed, and answers questions about it.

const NONE = -1;
const OUTCOME = { nothing: -1, closed: -2, failed: -3, refused: -4, open: -5 };
const KINDS = ["reading", "writing", "selecting"];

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

class Trace {
  constructor(data) {
    Object.assign(this, data);
    const { calls, findings } = this;
    this.count = calls.start.length;
    this.names = findings.processes.map((process) => process.name);
    this.laneStops = this.lanes.map((lane) => lane.stop);
    this.blockedCalls = new Map(this.blocked.map((entry) => [entry.call, entry]));
    this.alarming = ["deadlock", "failed"].includes(findings.ending.state);
    for (const site of this.sites) {
      const bundle = this.bundles[site.bundle];
      site.channels = bundle ? bundle.channels : [site.channel];
      site.target = (bundle ?? this.channels[site.channel]).name;
      site.label = `${site.call} ${site.target}`;
    }
    const degrees = this.lanes.map(() => 0);
    for (const { writer, reader } of this.channels)
      for (const end of [writer, reader]) degrees[end]++;
    for (const channel of this.channels) {
      const { writer, reader } = channel;
      channel.outerEnds = [writer, reader].filter(
        (end) => degrees[end] <= Math.min(degrees[writer], degrees[reader]),
      );
    }
    const kindOfSite = this.sites.map((site) => KINDS.indexOf(site.kind));
    calls.end = new Float64Array(this.count);
    calls.kind = new Uint8Array(this.count);
    this.pollLoops = []; // the polls that were repeated
    for (let i = 0; i < this.count; i++) {
      if (calls.polled[i]) this.pollLoops.push(i);
      calls.end[i] = calls.start[i] + calls.length[i];
      calls.kind[i] = kindOfSite[calls.site[i]];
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

  /** A process's calls that touch a span of time, as the first and the one after the last. */
  callsBetween(process, from, to) {
    const { first, stop } = this.lanes[process];
    return [
      firstAbove(this.calls.end, from - 1, first, stop),
      firstAbove(this.calls.start, to, first, stop),
    ];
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
    const column = this.siteOf(call).kind === "reading" ? this.messages.read : this.messages.write;
    const found = [];
    for (let m = column.indexOf(call); m !== NONE; m = column.indexOf(call, m + 1)) found.push(m);
    return found;
  }

  /** The channels that a process, channel or bundle stands for. */
  channelsOf({ type, index }) {
    if (type === "channel") return [index];
    if (type === "bundle") return this.bundles[index].channels;
    return this.channels.flatMap(({ writer, reader }, c) =>
      writer === index || reader === index ? [c] : [],
    );
  }

  nameOf({ type, index, name }) {
    if (type === "folded") return name;
    return type === "process" ? this.names[index] : this[`${type}s`][index].name;
  }

  trafficOn(channels) {
    const sum = (field) =>
      channels.reduce((total, c) => total + this.findings.channels[c][field], 0);
    return { messages: sum("messages"), bytes: sum("bytes"), unread: sum("unread") };
  }

  peersOf(blocked, most = 3) {
    return listed(
      blocked.peers.map((peer) => this.names[peer]),
      most,
    );
  }
}
