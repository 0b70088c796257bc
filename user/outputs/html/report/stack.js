// One stack, whole, with a button that copies it for a ticket.

const CUT_STACK = '… the stack was too deep to take whole; its outermost callers are missing';

/** Unlike navigator.clipboard, this also works in a page that is served over plain HTTP.
 * @param {string} text */
function copyText(text) {
  document.addEventListener('copy', event => {
    event.preventDefault();
    if (event.clipboardData) event.clipboardData.setData('text/plain', text);
  }, { once: true });
  return document.execCommand('copy');
}

/** @param {string} caption @param {string[]} frames innermost first @param {boolean} cut
 * @param {number} [marked] the place of a frame to point out */
function stackPanel(caption, frames, cut, marked) {
  const lines = [caption, ...frames.map((frame, i) => `  #${i} ${frame}`),
    ...cut ? [CUT_STACK] : []];
  const status = withAttributes(element('span.small'), { role: 'status' });
  const copy = button('Copy stack', () => {
    status.textContent = copyText(`${lines.join('\n')}\n`) ? 'Copied' : 'The browser refused';
  });
  const list = element('ol.stack.code', ...frames.map((frame, i) =>
    element(i === marked ? 'li.marked' : 'li', frame)));
  return element('div.panel',
    element('div.head', element('p.caption', caption), element('div.tools', status, copy)),
    frames.length ? withAttributes(list, { start: '0', tabindex: '0', 'aria-label': 'Stack' })
      : element('p.small', 'No stack is known for it.'),
    cut && element('p.small.cut', CUT_STACK));
}

