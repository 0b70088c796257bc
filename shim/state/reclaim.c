/*
 * A writer shows itself busy, checks that the leaf is open and fills a cell, all with plain
 * accesses. So a sweep closes the leaf, forces a barrier on every thread, and goes on only when it
 * has seen each of them idle since. From then on cells can only be emptied, and a page of zeros
 * stays one.
 */
#include "state/reclaim.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/hash_table.h"
#include "base/kernel.h"
#include "sites/sampler.h"
#include "state/thread.h"
#include "table/table.h"

enum {
	BATCH_LEAVES = 8,
	LADDER_PAGES_PER_LEAF = 8, /* about as much work */
	MIN_FALL_BYTES = 4 * 1024 * 1024,
	MIN_PURGED_BYTES = 512 * 1024,
	/* A heap that halves again and again is swept once a second, after a first burst. */
	FALL_PERIOD_NS = 1000000000,
	FALL_BURST = 16,
};

static bool sweeping;
static struct layout_leaf *queue; /* pushed by anyone, popped only by the sweeper */
static int64_t high_bytes;	  /* the highest balance since the last fall */
static size_t purged_bytes;
static size_t ladder_pages_due, next_ladder_page;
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
	store_relaxed(&ladder_pages_due, ladder_pages(&table_root.spilled));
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

	if (change(&leaf->state, LEAF_CLOSING, closed ? LEAF_SWEEPING : LEAF_OPEN) && closed) {
		bool empty = release_empty_pages(leaf, load_relaxed(&leaf->form));

		store_relaxed(&leaf->ready_pages, 0);
		store_release(&leaf->state, empty ? LEAF_DORMANT : LEAF_OPEN);
		if (empty)
			return;
	}
	directory_list(leaf);
}

/* Returns false if the queue was empty, or the other threads would not be seen idle. */
static bool sweep_batch(void)
{
	struct layout_leaf *batch[BATCH_LEAVES], *leaf;
	size_t count = 0;

	while (count < BATCH_LEAVES && (leaf = dequeue())) {
		if (change(&leaf->state, LEAF_OPEN, LEAF_CLOSING)) {
			directory_strike(leaf);
			batch[count++] = leaf;
		}
	}

	bool idle = count > 0 && threads_seen_idle();

	for (size_t i = 0; i < count; i++)
		finish_closing(batch[i], idle);
	return idle;
}

/* It goes round the ladder, from where it last stopped. */
static void sweep_ladder(size_t most)
{
	size_t pages = ladder_pages(&table_root.spilled), due = load_relaxed(&ladder_pages_due);

	for (due = due < pages ? due : pages; due > 0 && most > 0; due--, most--)
		ladder_release(&table_root.spilled, next_ladder_page++ % pages, sampler_forget);
	store_relaxed(&ladder_pages_due, due);
}

static void sweep(size_t leaves)
{
	if ((!load_relaxed(&queue) && !load_relaxed(&ladder_pages_due)) ||
	    !change(&sweeping, false, true))
		return;
	for (size_t done = 0; done < leaves && sweep_batch(); done += BATCH_LEAVES)
		;
	sweep_ladder(leaves * LADDER_PAGES_PER_LEAF);
	store_release(&sweeping, false);
}

void sweep_all(void)
{
	enqueue_all();
	sweep(UINT32_MAX);
}

void sweep_purged(uintptr_t start, size_t bytes)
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
		raise_to(&ladder_pages_due, (leaves + 1) * LADDER_PAGES_PER_LEAF);
		sweep(leaves + MIN_PURGED_BYTES / LAYOUT_PAGE);
	}
}

static bool may_sweep_for_fall(void)
{
	uint64_t now_ns = kernel_now_ns(), paid_ns = load_relaxed(&falls_paid_until_ns);

	if (paid_ns > now_ns + (uint64_t)FALL_BURST * FALL_PERIOD_NS)
		return false;
	store_relaxed(&falls_paid_until_ns, (paid_ns > now_ns ? paid_ns : now_ns) + FALL_PERIOD_NS);
	return true;
}

void sweep_after_rise(int64_t balance_bytes)
{
	raise_to(&high_bytes, balance_bytes);
}

void sweep_after_fall(int64_t balance_bytes)
{
	int64_t high = load_relaxed(&high_bytes);

	if (balance_bytes <= high / 2 && high - balance_bytes >= MIN_FALL_BYTES &&
	    may_sweep_for_fall()) {
		store_relaxed(&high_bytes, balance_bytes);
		enqueue_all();
	}
	sweep(BATCH_LEAVES);
}

void sweep_after_fork(void)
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
	sweeping = false;
}
