// What the report's own words mean, said in each section that uses them.

/** @type {[string, RegExp, string][]} */
const TERMS = [
  ['RSS', /\bRSS\b/, 'The memory of the process that is in RAM, as the kernel counts it.'],
  ['PSS', /\bPSS\b/, 'RSS with each shared page divided among its users, so that sums are true.'],
  ['balance', /\bbalance\b/i,
    'The bytes that the program has asked its allocator for and not yet freed.'],
  ['net since attach', /\bnet since attach\b/i,
    'The bytes allocated since accountd began to watch, less those of them that were freed.'],
  ['allocator in use', /\ballocator in use\b/i,
    'The blocks that the allocator counts as handed out: rounded sizes with thread caches.'],
  ['census', /\bcensus/i, 'One look at every resident page, which splits RSS into rows.'],
  ['live', /\blive\b/i, 'Allocated, and not yet freed.'],
  ['slack', /\bslack\b/i, 'Rounding and free space on pages that also hold live blocks.'],
  ['retained', /\bretained\b/i, 'Free pages that the allocator keeps instead of giving back.'],
  ['other anonymous', /\bother anonymous\b/i,
    'Memory that belongs to no allocator and no file: stacks, a runtime’s heap, direct mmaps.'],
  ['not split', /\bnot split\b/i, 'RSS that no census accounts for at that moment.'],
  ['reserved', /\b(un)?reserved\b/i,
    'What the program’s own memory pools say that they hold. Unreserved is the rest of the heap.'],
  ['call site', /\bcall sites?\b/i, 'A stack of calls that allocates.'],
  ['profile', /\bprofiles?\b/i, 'The call sites and their figures at one moment.'],
  ['shim', /\bshim\b/i, 'accountd’s library in the program, which counts its allocations.'],
  ['audit', /\baudit\b/i, 'A check, by probes on the allocator, that the shim sees every call.'],
  ['charge', /\bcharged?\b/i,
    'What the kernel counts against the cgroup’s limit, page cache and kernel memory included.'],
  ['working set', /\bworking set\b/i,
    'The charge less inactive page cache. Kubernetes evicts pods by it.'],
];

/** Gives a label its term's meaning as a tooltip.
 * @param {HTMLElement} node @param {string} label */
function withMeaning(node, label) {
  const term = TERMS.find(([, pattern]) => pattern.test(label));
  if (term) node.title = term[2];
  return node;
}

/** Ends each section with the meanings of the terms that stand in it.
 * @param {HTMLElement} parent */
function explainTerms(parent) {
  for (const box of parent.querySelectorAll('section')) {
    const used = TERMS.filter(([, pattern]) => pattern.test(box.innerText));
    if (!used.length) continue;
    box.append(element('details.terms',
      element('summary.small', `What these mean: ${used.map(([name]) => name).join(', ')}`),
      element('dl', ...used.flatMap(([name, , meaning]) =>
        [element('dt', name), element('dd', meaning)]))));
  }
}

