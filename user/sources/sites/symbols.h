/*
 * symbols: turns addresses into functions, files and lines.
 *
 * Files are opened only through the target, checked by build id, and shared between processes.
 * Safe from any thread. A look-up may read a large file, so call it from a job.
 */
#ifndef ACCOUNTD_SYMBOLS_H
#define ACCOUNTD_SYMBOLS_H

#include "model/sites.h"
#include "sources/target.h"

/*
 * Names the call that returns to an address of a running target: "parse (request.c:41)", else
 * "libfoo.so+0x1a2b", else the address. The text is clean; free it with g_free().
 */
char *symbols_name_caller(const struct target *target, uint64_t return_address);

#endif
