/*
 * shelf: the modules already read, so that a file is read once however many processes map it. Safe
 * from any thread. Each function returns a reference, or NULL.
 */
#ifndef ACCOUNTD_ALLOCATORS_DISCOVERY_SHELF_H
#define ACCOUNTD_ALLOCATORS_DISCOVERY_SHELF_H

#include "allocators/discovery/module.h"

/* As module_read(), unless the file was read before and has not changed. */
struct module *shelf_get(int fd, const struct target *target, const char *path);

/* The module of a file that was read under this path with this build id. It opens nothing. */
struct module *shelf_find(const char *path, const char *build_id);

#endif
