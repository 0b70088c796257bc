/* ledger_parts: the steps of ledger_builder_finish() that have files of their own. */
#ifndef ACCOUNTD_TARGET_LEDGER_PARTS_H
#define ACCOUNTD_TARGET_LEDGER_PARTS_H

#include "target/ledger_builder.h"

/* A forged or broken process can have a name for each mapping. */
enum { LEDGER_MOST_REGIONS = 256 };

struct named_ranges {
	struct ledger_region region;
	GArray *ranges; /* struct address_range */
};

/* Counts the anonymous memory that is not claimed, and lists it as regions. */
void ledger_add_regions(struct ledger_builder *builder, const struct rollup *rollup);

/* Lists the mapped files and shared memory, but for the shim's. */
void ledger_add_files(struct ledger_builder *builder, const struct rollup *rollup);

#endif
