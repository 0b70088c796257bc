/*
 * A writer marks itself busy, checks that the leaf is open and fills a cell, all with plain
 * accesses. So reclaim closes the leaf, forces a memory barrier on every thread, and continues only
 * once it has seen each of them idle. After that cells can only be emptied, so a page of zeros
 * stays zero and can be discarded.
 */
#include "state/reclaim.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/hash_table.h"
#include "base/kernel.h"
#include "state/publish.h"
#include "state/thread.h"
#include "table/table.h"

enum {
	BATCH_LEAVES = 8,
	HASH_PAGES_PER_LEAF = 8, /* about as much work */
	MIN_FALL_BYTES = 4 * 1024 * 1024,
	MIN_PURGED_BYTES = 512 * 1024,
	/* After a first burst, a heap that keeps halving is reclaimed only once a second. */
	FALL_PERIOD_NS = 1000000000,
	FALL_BURST = 16,
	/* A trim reclaims once the frees since the last one come to this part of the balance. */
	TRIM_DIVISOR = 16,
};

static bool reclaiming;
static struct layout_leaf *queue; /* pushed by any thread, popped only by the reclaiming one */
static int64_t high_bytes;	  /* the highest balance since the last fall */
static int64_t fallen_bytes;	  /* the settled falls since a trim last reclaimed */
static size_t purged_bytes;
static size_t hash_pages_due, next_hash_page;
static uint64_t falls_paid_until_ns;

static void enqueue(struct layout_leaf *leaf)
{
	if (load_acquire(&leaf->state) == LEAF_DORMANT || !change(&leaf->queued, false, true))
		return;
	leaf->next_queued = load_relaxed(&queue);
	while (!swap_if(&queue, &leaf->next_queued, leaf))
		;
}

static void enqueue_all(void)
{
	for (struct layout_leaf *leaf = table_leaves(); leaf; leaf = leaf->next)
		enqueue(leaf);
	store_relaxed(&hash_pages_due, hash_table_pages(&table_root.spilled));
}

static struct layout_leaf *dequeue(void)
{
	struct layout_leaf *leaf = load_acquire(&queue);

	while (leaf && !swap_if(&queue, &leaf, leaf->next_queued))
		;
	if (leaf)
		store_release(&leaf->queued, false);
	return leaf;
}

static bool all_zero(const void *start, size_t bytes)
{
	typedef uint64_t __attribute__((may_alias)) word;
	const word *words = start;

	for (size_t i = 0; i < bytes / sizeof(word); i += 4) {
		if (load_relaxed(&words[i]) | load_relaxed(&words[i + 1]) |
		    load_relaxed(&words[i + 2]) | load_relaxed(&words[i + 3]))
			return false;
	}
	return true;
}

/* Returns whether the whole leaf was empty. */
static bool release_empty_pages(struct layout_leaf *leaf, enum layout_form form)
{
	size_t page_bytes = getpagesize(), run = 0;
	char *cells = leaf_cells(leaf);
	size_t end = layout_leaf_bytes(form);

	if (form == LAYOUT_ROWS) {
		rows_unbind_empty(leaf);
		end = rows_bytes_in_use(leaf);
	}
	/* Where the kernel can, this saves a fault for each page that was never written. */
	kernel_advise(cells, end, MADV_POPULATE_READ);
	for (size_t at = 0; at < end; at += page_bytes) {
		if (all_zero(cells + at, page_bytes))
			continue;
		if (at > run)
			kernel_advise(cells + run, at - run, MADV_DONTNEED);
		run = at + page_bytes;
	}
	if (run < layout_leaf_bytes(form))
		kernel_advise(cells + run, layout_leaf_bytes(form) - run, MADV_DONTNEED);
	return run == 0;
}

static void finish_closing(struct layout_leaf *leaf, bool idle)
{
	/* A writer that had just seen the leaf open may have listed it again. */
	bool closed = idle && !directory_lists(leaf);

	if (change(&leaf->state, LEAF_CLOSING, closed ? LEAF_RECLAIMING : LEAF_OPEN) && closed) {
		bool empty = release_empty_pages(leaf, load_relaxed(&leaf->form));

		store_relaxed(&leaf->ready_pages, 0);
		store_release(&leaf->state, empty ? LEAF_DORMANT : LEAF_OPEN);
		if (empty)
			return;
	}
	directory_list(leaf);
}

/* Returns false if the queue was empty, or the other threads would not be seen idle. */
static bool reclaim_batch(void)
{
	struct layout_leaf *batch[BATCH_LEAVES], *leaf;
	size_t count = 0;

	while (count < BATCH_LEAVES && (leaf = dequeue())) {
		if (change(&leaf->state, LEAF_OPEN, LEAF_CLOSING)) {
			directory_remove(leaf);
			batch[count++] = leaf;
		}
	}

	bool idle = count > 0 && threads_seen_idle();

	for (size_t i = 0; i < count; i++)
		finish_closing(batch[i], idle);
	return idle;
}

/* Each entry of the hash table has a sample record in the segment, at the same index. */
static void release_sample_records(size_t first_index, size_t count)
{
	size_t page_bytes = getpagesize(), record_bytes = sizeof(struct format_sample);
	size_t offset = round_up(first_index * record_bytes, page_bytes);
	size_t bytes = (first_index + count) * record_bytes / page_bytes * page_bytes - offset;
	void *records = publish_at(FORMAT_REGION_SAMPLES, offset, bytes);

	if (records)
		kernel_advise(records, bytes, MADV_REMOVE);
}

/* Goes round the hash table's pages, starting where it last stopped. */
static void reclaim_hash_table(size_t most)
{
	size_t pages = hash_table_pages(&table_root.spilled), due = load_relaxed(&hash_pages_due);

	for (due = due < pages ? due : pages; due > 0 && most > 0; due--, most--)
		hash_table_release(&table_root.spilled, next_hash_page++ % pages,
				   release_sample_records);
	store_relaxed(&hash_pages_due, due);
}

static void reclaim(size_t leaves)
{
	if ((!load_relaxed(&queue) && !load_relaxed(&hash_pages_due)) ||
	    !change(&reclaiming, false, true))
		return;
	for (size_t done = 0; done < leaves && reclaim_batch(); done += BATCH_LEAVES)
		;
	reclaim_hash_table(leaves * HASH_PAGES_PER_LEAF);
	store_release(&reclaiming, false);
}

void reclaim_all(void)
{
	enqueue_all();
	reclaim(UINT32_MAX);
}

void reclaim_trimmed(int64_t balance_bytes)
{
	/* The caller may have freed up to a batch more than it has settled. */
	if (load_relaxed(&fallen_bytes) + THREAD_BATCH_BYTES < balance_bytes / TRIM_DIVISOR)
		return;
	store_relaxed(&fallen_bytes, 0);
	reclaim_all();
}

void reclaim_purged(uintptr_t start, size_t bytes)
{
	size_t leaves = 0;

	for (uintptr_t at = start & -(uintptr_t)LAYOUT_LEAF_SPAN; at < start + bytes;
	     at += LAYOUT_LEAF_SPAN) {
		struct layout_leaf *both[] = { table_leaf(&table_root.heap, at),
					       table_leaf(&table_root.noted, at) };

		/* A runtime may purge terabytes that were never the allocator's. */
		if (!both[0] && !both[1])
			at |= ((uintptr_t)1 << LAYOUT_ZONE_SHIFT) - LAYOUT_LEAF_SPAN;
		for (size_t i = 0; i < COUNT_OF(both); i++) {
			if (both[i] && load_relaxed(&both[i]->state) != LEAF_DORMANT) {
				enqueue(both[i]);
				leaves++;
			}
		}
	}
	if (leaves > 0 && add_relaxed(&purged_bytes, bytes) >= MIN_PURGED_BYTES) {
		store_relaxed(&purged_bytes, 0);
		raise_to(&hash_pages_due, (leaves + 1) * HASH_PAGES_PER_LEAF);
		reclaim(leaves + MIN_PURGED_BYTES / LAYOUT_PAGE);
	}
}

static bool may_reclaim_for_fall(void)
{
	uint64_t now_ns = kernel_now_ns(), paid_ns = load_relaxed(&falls_paid_until_ns);

	if (paid_ns > now_ns + (uint64_t)FALL_BURST * FALL_PERIOD_NS)
		return false;
	store_relaxed(&falls_paid_until_ns, (paid_ns > now_ns ? paid_ns : now_ns) + FALL_PERIOD_NS);
	return true;
}

void reclaim_after_rise(int64_t balance_bytes)
{
	raise_to(&high_bytes, balance_bytes);
}

void reclaim_after_fall(int64_t balance_bytes, int64_t fall_bytes)
{
	int64_t high = load_relaxed(&high_bytes);

	/* What lies beyond one batch is a large block, which had no cells to give back. */
	add_relaxed(&fallen_bytes,
		    fall_bytes < THREAD_BATCH_BYTES ? fall_bytes : THREAD_BATCH_BYTES);
	if (balance_bytes <= high / 2 && high - balance_bytes >= MIN_FALL_BYTES &&
	    may_reclaim_for_fall()) {
		store_relaxed(&high_bytes, balance_bytes);
		enqueue_all();
	}
	reclaim(BATCH_LEAVES);
}

void reclaim_after_fork(void)
{
	/* Only what must change is written, as each write copies a page. */
	for (struct layout_leaf *leaf = table_leaves(); leaf; leaf = leaf->next) {
		if (leaf->binding || leaf->queued || leaf->state > LEAF_OPEN) {
			leaf->binding = false;
			leaf->queued = false;
			leaf->state = LEAF_OPEN;
		}
		if (leaf->state == LEAF_OPEN)
			directory_list(leaf);
	}
	queue = NULL;
	reclaiming = false;
}
