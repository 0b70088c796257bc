/*
 * symbols: looks names up in the dynamic symbol tables of loaded modules.
 *
 * It does the work of dlsym() without calling the C library. dlsym() may allocate, takes the
 * loader's lock, changes what dlerror() returns, and before glibc 2.34 is not in libc at all.
 * Only l_addr and l_ld of a link_map are used, except where a function follows l_next.
 */
#ifndef ACCOUNTD_SYMBOLS_H
#define ACCOUNTD_SYMBOLS_H

#include <link.h>

#include "base/compiler.h"

/* The value of an entry of a module's dynamic section; 0 if there is none. */
uintptr_t symbols_value(const struct link_map *module, Elf64_Sxword tag);

/* The same for an entry that points to a table. */
const void *symbols_table(const struct link_map *module, Elf64_Sxword tag);

/* The default version of a name that the module defines; NULL if either is missing. */
const Elf64_Sym *symbols_entry(const struct link_map *module, const char *name);

/* The address that a reference to that definition is bound to; or NULL. */
void *symbols_address(const struct link_map *module, const char *name);

/*
 * The first module to define a name, from this one on; or NULL. Until the first dlopen(), that is
 * the order in which the loader searches. The list is not locked, so these are for the start only.
 */
const struct link_map *symbols_definer(const struct link_map *first, const char *name);
const struct link_map *symbols_executable(void);
const struct link_map *symbols_shim(void);

#endif
