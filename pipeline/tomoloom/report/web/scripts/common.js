// Small things that all scripts use.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
export const isOn = (id) => Boolean($(`#${id}`)?.checked);

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const withDigits = (value, digits = 4) => String(Number(value.toPrecision(digits)));

/** The largest of 1, 2 or 5 times a power of ten that is no larger. */
export function roundBelow(value) {
  const decade = 10 ** Math.floor(Math.log10(value));
  const times = [5, 2].find((times) => times * decade <= value) ?? 1;
  return Number(withDigits(times * decade, 1));
}
