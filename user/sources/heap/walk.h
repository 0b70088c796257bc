/* heap walk: reads the structures of every allocator in a process. It is slow, so it is for a job.
 */
#ifndef ACCOUNTD_SOURCES_HEAP_WALK_H
#define ACCOUNTD_SOURCES_HEAP_WALK_H

#include "allocators/backend.h"
#include "model/heap.h"
#include "shm/segment.h"
#include "sources/heap/contents.h"
#include "target/ledger_builder.h"

/*
 * Appends a struct heap for each allocator in use. If `ledger` is not NULL, it gets a ledger, or
 * NULL when some heap could not be read and placed in pages. With a segment, which may be NULL, the
 * ledger counts the shim's own memory apart. Returns 0 or a negative errno: -ESRCH if the image is
 * gone, -ECANCELED if the job was, and -ETIME if the walk took implausibly long. `unread` is as
 * unread_backend() gives it. `contents` may be NULL.
 */
int heap_walk(struct target *target, const struct segment *segment, const struct job *job,
	      const struct backend *unread, GArray *heaps, struct ledger **ledger,
	      struct heap_contents *contents);

/* The part of that which needs only memory. True if the builder's rows now hold every heap. */
bool heap_walk_memory(struct ledger_builder *builder, GArray *heaps);

/* The sum of an array of struct heap; absent if it is empty or any figure is. */
figure heap_total_bytes(const GArray *heaps);

#endif
