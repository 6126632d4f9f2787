"use strict";
// Gives the scripts the colours of page.css, which has a light set and a dark one.

const THEME = {};
const PREFERS_DARK = matchMedia("(prefers-color-scheme: dark)");
// Bars keep their colours in both themes, and so does the text on them.
const ON_BARS = { light: "#ffffff", dark: "#18212b" };

function useTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  const style = getComputedStyle(document.documentElement);
  const names = `computing reading writing selecting meeting done retried failed reused unfinished
    dimmed alarm alarm-tint note ink soft rule paper backdrop accent edge sans`;
  for (const name of names.split(/\s+/)) THEME[name] = style.getPropertyValue(`--${name}`).trim();
  THEME.isDark = dark;
  byId("theme").textContent = dark ? "Light" : "Dark";
}

/** A colour of the theme that lets through what lies under it. */
const faded = (name, strength) =>
  THEME[name] +
  Math.round(255 * strength)
    .toString(16)
    .padStart(2, "0");

useTheme(PREFERS_DARK.matches);
