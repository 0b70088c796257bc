/*
 * debuginfo: the function, file and line of each address in one executable or library.
 *
 * It holds the file open, so that it can be read after it is deleted, and reads the symbols and the
 * DWARF at the first look-up. A handle comes from the ELF cache, and is safe from any thread.
 */
#ifndef ACCOUNTD_ELF_DEBUGINFO_H
#define ACCOUNTD_ELF_DEBUGINFO_H

#include "elf/cache.h"
#include "model/sites.h"

struct debuginfo;

extern const struct elf_analysis debuginfo_analysis;

void debuginfo_unref(void *debuginfo); /* NULL is fine */

/* The link-time address of an offset in the file; the offset itself if it is not in the code. */
uint64_t debuginfo_address_of(const struct debuginfo *info, uint64_t offset);

/*
 * The struct frame of a link-time address: at least one, innermost first. They belong to the
 * handle. A separate debug file is looked for in the target's root.
 */
const GArray *debuginfo_frames(struct debuginfo *info, const struct target *target,
			       uint64_t address);

#endif
