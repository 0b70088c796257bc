/* page_samples: what only a look at each page can tell, estimated from a few. For a job. */
#ifndef ACCOUNTD_TARGET_PAGE_SAMPLES_H
#define ACCOUNTD_TARGET_PAGE_SAMPLES_H

#include "model/ledger.h"
#include "target/memory.h"

/*
 * Sets the ledger's two figures of waste in huge pages, from its huge_page_bytes and the joined
 * ranges of its live blocks. A huge page arrives full of zeros, so a small page in it that has
 * nothing else was never needed. The standard error is at most 2.5% of the huge pages.
 */
void page_samples_add_huge_waste(struct memory *memory, const GArray *blocks,
				 struct ledger *ledger);

/*
 * Whether the lazily freed pages are surely under 0.2% of the anonymous ones. False if some were
 * seen, which may have been written again since, and also without root.
 */
bool page_samples_rule_out_lazy(const struct target *target, int64_t anonymous_bytes);

#endif
