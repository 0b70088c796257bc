// Figures as people read them, in the same forms as the terminal's.
'use strict';

const ABSENT = '–';

/** Three digits, or as many more as tell it from a size `stepBytes` away.
 * @param {Figure} bytes @param {number} [stepBytes] */
function formatBytes(bytes, stepBytes = Infinity) {
  if (bytes === null) return ABSENT;
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'];
  let value = bytes;
  let unit = 0;
  for (; Math.abs(value) >= 1023.5; unit++) value /= 1024;
  const size = Math.abs(value);
  const usual = size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
  const needed = Math.ceil(Math.log10(1024 ** unit / Math.max(stepBytes, 1)));
  return `${value.toFixed(unit === 0 ? 0 : Math.max(usual, needed))} ${units[unit]}`;
}

/** @param {Figure} bytes */
function formatChange(bytes) {
  return (bytes !== null && bytes > 0 ? '+' : '') + formatBytes(bytes);
}

/** @param {Figure} bytesPerS */
function formatRate(bytesPerS) {
  return bytesPerS === null ? ABSENT : `${formatChange(bytesPerS)}/s`;
}

/** @param {Figure} count */
function formatCount(count) {
  return count === null ? ABSENT : count.toLocaleString('en');
}

/** @param {number} part @param {number} whole */
function formatShare(part, whole) {
  return whole > 0 ? `${(100 * part / whole).toFixed(part < whole / 10 ? 1 : 0)}%` : ABSENT;
}

/** A time, with as many parts as tell it from one `stepS` away.
 * @param {number} seconds @param {number} [stepS] */
function formatSeconds(seconds, stepS = seconds < 1 ? 0.001 : seconds < 120 ? 0.1 : 1) {
  const decimals = Math.max(0, Math.ceil(-Math.log10(stepS) - 1e-9));
  const rounded = Number(seconds.toFixed(decimals));
  if (rounded < 120 && stepS < 60) return `${rounded} s`;
  const parts = [
    `${Math.floor(rounded / 3600)} h`,
    `${Math.floor(rounded % 3600 / 60)} min`,
    `${Number((rounded % 60).toFixed(decimals))} s`,
  ];
  return parts.filter(part => !part.startsWith('0 ')).join(' ') || '0';
}

/** Joins the sentences that apply.
 * @param {unknown[]} parts */
function sentences(...parts) {
  return parts.filter(part => typeof part === 'string' && part).join(' ');
}

/** @param {string} text */
function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

