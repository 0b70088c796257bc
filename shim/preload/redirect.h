/*
 * redirect: sends the calls of one definition of a function to another function.
 *
 * Exporting a name would change which definition each caller gets, and would make the name exist
 * where it did not. A redirect changes neither. It has two halves:
 *
 *   the definition  The value in the defining module's symbol table is replaced. The loader still
 *                   chooses as it would have, for lazy binding, dlopen() and dlsym(), and only if
 *                   it chooses this definition does it hand out the new address.
 *   the references  Relocations that the loader has bound to the old address are repointed.
 *
 * Example: jemalloc defines mallocx at F. After { "mallocx", F, H } a plug-in that is loaded later
 * calls H, which may call F; a plug-in that binds to a mallocx of its own is not affected.
 * Exchanging `from` and `to` undoes a redirect.
 *
 * Each write is one aligned word, so other threads may be calling. Only one thread may redirect at
 * a time: call these from a callback of dl_iterate_phdr(). They return false if a word could not
 * be written, never allocate, and may set errno.
 */
#ifndef ACCOUNTD_REDIRECT_H
#define ACCOUNTD_REDIRECT_H

#include "preload/symbols.h"

struct redirect {
	const char *name;
	void *from; /* NULL in an unused entry */
	void *to;   /* NULL makes the definition absent, which cannot be undone */
};

/* Applies those entries whose `from` is this module's definition of the name. */
bool redirect_definitions(const struct dl_phdr_info *module, const struct redirect *list,
			  size_t count);

/* The loader must have finished relocating the module. */
bool redirect_references(const struct dl_phdr_info *module, const struct redirect *list,
			 size_t count);

/* For the loader, which keeps addresses that it looked up in its read-only data, with no
 * relocation. */
bool redirect_copies(const struct dl_phdr_info *module, const struct redirect *list, size_t count);

/* The module as symbols.h takes it. */
struct link_map redirect_link_map(const struct dl_phdr_info *module);

/* The module's program header of this type that covers an address; or NULL. */
const Elf64_Phdr *redirect_header_at(const struct dl_phdr_info *module, Elf64_Word type,
				     const void *address);

#endif
