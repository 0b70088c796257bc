// Figures as people read them, in the same forms as the terminal's.
'use strict';

const ABSENT = '–';

/** @param {Figure} bytes */
function formatBytes(bytes) {
  if (bytes === null) return ABSENT;
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'];
  let value = bytes;
  let unit = 0;
  for (; Math.abs(value) >= 1023.5; unit++) value /= 1024;
  const size = Math.abs(value);
  const decimals = unit === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
  return `${value.toFixed(decimals)} ${units[unit]}`;
}

/** @param {Figure} bytes */
function formatChange(bytes) {
  return (bytes !== null && bytes > 0 ? '+' : '') + formatBytes(bytes);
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

/** @param {string} text */
function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

