"use strict";
// Puts quantities into words. Times are nanoseconds throughout the viewer.

const SECOND = 1e9;

const threeDigits = (number) => (number >= 100 ? Math.round(number) : +number.toPrecision(3));

function timeUnit(time) {
  const units = [
    ["s", SECOND],
    ["ms", 1e6],
    ["µs", 1e3],
  ];
  return units.find(([, scale]) => time >= 0.9995 * scale) ?? ["ns", 1];
}

function formatDuration(time) {
  if (time === 0) return "0";
  if (time >= 3600 * SECOND) return `${threeDigits(time / 3600 / SECOND)} h`;
  if (time >= 120 * SECOND) return `${threeDigits(time / 60 / SECOND)} min`;
  const [unit, scale] = timeUnit(time);
  return `${threeDigits(time / scale)} ${unit}`;
}

/** A moment, with enough digits to tell it from one that is `step` later. */
function formatMoment(time, step, unitOf = time) {
  const [unit, scale] = timeUnit(unitOf);
  const digits = Math.max(0, Math.ceil(Math.log10(scale / step) - 1e-9));
  return `${(time / scale).toFixed(digits)} ${unit}`;
}

function formatSize(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let power = 0;
  while (bytes >= 0.9995 * 1024 ** (power + 1) && power < units.length - 1) power++;
  return `${threeDigits(bytes / 1024 ** power)} ${units[power]}`;
}

const formatCount = (count) => count.toLocaleString("en-US");
const formatShare = (part, whole) => `${Math.round((100 * part) / (whole || 1))}%`;
const counted = (count, one, many = `${one}s`) =>
  `${formatCount(count)} ${count === 1 ? one : many}`;
const formatTraffic = ({ messages, calls, bytes }) =>
  [
    calls && counted(calls, "call"),
    (messages || !calls) && counted(messages, "message"),
    formatSize(bytes),
  ]
    .filter(Boolean)
    .join(", ");

function shortened(text, most) {
  const letters = Array.from(text.slice(0, 2 * most + 2));
  return letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
}

const WIDE_LETTERS = /[\u1100-\u115f\u2e80-\ud7a3\uf900-\ufaff\uff00-\uff60\u{1f300}-\u{3ffff}]/gu;

/** Names that are alike tend to differ at their ends, so the middle is what goes. */
function abridged(text, most) {
  const letters = Array.from(text);
  if (letters.length <= most) return text;
  const tail = Math.floor(most / 2);
  return `${letters.slice(0, most - tail - 1).join("")}…${letters.slice(-tail).join("")}`;
}

const listed = (names, most = 3) =>
  names.length > most ? `${names.length} processes` : names.join(", ");
