/*
 * holders: who holds the heap's pages, by block size and by call site.
 *
 * Blocks hold memory in spans, which can go back to the kernel only whole: a page, or an active
 * region. A span is charged to its blocks in proportion to their footprints in it.
 */
#ifndef ACCOUNTD_CENSUS_HOLDERS_H
#define ACCOUNTD_CENSUS_HOLDERS_H

#include "shm/side_table.h"

/* Sizes up to 128 bytes go by 16, and larger ones by four to a doubling. */
enum { HOLDERS_CLASSES = 256 };

struct holders {
	struct ledger_class classes[HOLDERS_CLASSES];
	GArray *samples;   /* those of the segment, by address */
	unsigned halvings; /* how often those were thinned to half, to bound their number */

	/* In the open span. */
	int64_t footprints[HOLDERS_CLASSES];
	uint8_t present[HOLDERS_CLASSES]; /* the classes that have a footprint */
	size_t present_count;
	GArray *sampled;
};

/* Close it also after a failure. */
int holders_open(struct holders *holders, const struct segment *segment);
void holders_close(struct holders *holders);

static inline size_t holders_class_of(int64_t bytes)
{
	int doubling;

	if (bytes <= 128)
		return bytes <= 8 ? 0 : (size_t)(bytes + 15) / 16;
	doubling = 63 - __builtin_clzll(bytes - 1);
	return 9 + 4 * (doubling - 7) + ((bytes - 1) >> (doubling - 2) & 3);
}

void holders_add_sampled(struct holders *holders, const struct table_block *block, int64_t live,
			 int64_t footprint);

/* The resident part of a block that lies in the open span. Inline, as it runs for every block. */
static inline void holders_add(struct holders *holders, const struct table_block *block,
			       size_t class, int64_t live, int64_t footprint)
{
	if (!footprint)
		return;
	if (!holders->footprints[class])
		holders->present[holders->present_count++] = class;
	holders->footprints[class] += footprint;
	holders->classes[class].used_bytes += live;
	if (block->sampled)
		holders_add_sampled(holders, block, live, footprint);
}

void holders_close_span(struct holders *holders, int64_t resident, int64_t footprints);

/* Fills the ledger's classes and pins. */
void holders_report(struct holders *holders, struct ledger *ledger);

#endif
