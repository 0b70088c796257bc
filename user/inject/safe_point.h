/*
 * safe_point: proves from its whole stack that a stopped thread may call dlopen().
 *
 * It may if it is inside nothing that dlopen() uses: not the loader, the allocator or libc, nor a
 * signal handler, which may have interrupted any of those. libc may appear only at the root, where
 * it started the thread, and at the top, in one of the waits of waits.h.
 *
 *   safe    epoll_wait (libc) < serve < main < __libc_start_main (libc) < _start
 *   unsafe  compare < qsort (libc) < main < ...       libc called back, and may hold a lock
 *   unsafe  parse < ?                                 the rest of the stack is not known
 */
#ifndef ACCOUNTD_INJECT_SAFE_POINT_H
#define ACCOUNTD_INJECT_SAFE_POINT_H

#include "elf/unwinder.h"
#include "inject/linkage.h"

/* Returns NULL if the point is safe, and else where the thread is, as in "in the allocator". */
const char *safe_point_check(const struct linkage *linkage, const struct unwinder_frame *frames,
			     size_t depth, bool is_waiting);

#endif
