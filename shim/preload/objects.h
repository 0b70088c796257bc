/*
 * objects: stands in for _dl_find_object(), which glibc has only from 2.35.
 *
 * The unwinder may not call dl_iterate_phdr(): its lock can deadlock against the program's own,
 * and can stay taken in a forked child. So the shim keeps a list of the modules' address ranges.
 */
#ifndef ACCOUNTD_OBJECTS_H
#define ACCOUNTD_OBJECTS_H

#include "base/libc.h"

/* Safe from any thread and in a signal handler, for an address of code that is running. */
int objects_find(void *address, struct libc_object *found);

/* From a callback of dl_iterate_phdr(). A permanent module is one that the process began with. */
void objects_add(const struct dl_phdr_info *module, bool permanent);

/* These bracket dlclose(). In between, only permanent modules are found. */
void objects_before_unload(void);
void objects_after_unload(void);

#endif
