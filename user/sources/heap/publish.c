#include "sources/heap/publish.h"

#include <errno.h>

#include "allocators/backend.h"
#include "base/units.h"
#include "sources/heap/walk.h"

#define HEAP_WARNING "heap"
#define BALANCE_WARNING "heap-balance"

enum {
	/* A busy heap can dip or peak between two looks at the balance, but not each time. */
	CONTRADICTIONS_TO_WARN = 3,
	MIB = 1 << 20,
	MOST_ROUNDING_BYTES = 128, /* a block's, beyond doubling it */
	MOST_THREAD_CACHE_BYTES = 4 * MIB,
};

static bool has_walkable_allocator(const struct process *process)
{
	for (size_t i = 0; i < process->allocators->len; i++) {
		if (backend_can_walk(g_array_index(process->allocators, struct allocator, i).name))
			return true;
	}
	return false;
}

static const char *error_text(const struct process *process, int error)
{
	switch (error) {
	case -EPERM:
	case -EACCES:
		return "reading another process's memory needs root or CAP_SYS_PTRACE";
	case -ETIME:
		return "its structures took far longer to walk than its size allows";
	case 0:
		return has_walkable_allocator(process)
			       ? "its allocator was found but no heap of it, as is normal before "
				 "the first allocation"
			       : "no heap was found of the allocators that can be "
				 "read, " BACKENDS_WALKABLE;
	default:
		return g_strerror(-error);
	}
}

static bool was_walked(const GArray *heaps, const struct allocator *allocator)
{
	/* Some allocators have no heap to find until they are used. */
	if (!backend_named(allocator->name)->missed_reason)
		return true;
	for (size_t i = 0; i < heaps->len; i++) {
		if (g_str_equal(g_array_index(heaps, struct heap, i).name, allocator->name))
			return true;
	}
	return false;
}

/* Returns whether one of them is known to serve calls, so that any total would be too low. */
static bool add_unread(struct process *process, const GArray *heaps)
{
	bool serving = false;

	for (size_t i = 0; i < process->allocators->len; i++) {
		const struct allocator *allocator =
			&g_array_index(process->allocators, struct allocator, i);
		struct heap heap = { .time_s = process->now.time_s,
				     .allocator_bytes = FIGURE_ABSENT,
				     .error_bytes = FIGURE_ABSENT };

		if (allocator->use == ALLOCATOR_IDLE || was_walked(heaps, allocator))
			continue;
		g_strlcpy(heap.name, allocator->name, sizeof(heap.name));
		g_strlcpy(heap.path, allocator->path, sizeof(heap.path));
		g_strlcpy(heap.reason, backend_named(allocator->name)->missed_reason,
			  sizeof(heap.reason));
		g_array_append_val(process->heaps, heap);
		serving |= allocator->use == ALLOCATOR_SERVING;
	}
	return serving;
}

static void warn_of_reasons(struct process *process, int error)
{
	g_autoptr(GString) text = g_string_new(NULL);

	if (error || !process->heaps->len)
		g_string_printf(text, "Its heap cannot be read from outside: %s. ",
				error_text(process, error));
	for (size_t i = 0; i < process->heaps->len; i++) {
		const struct heap *heap = &g_array_index(process->heaps, struct heap, i);

		if (heap->reason[0])
			g_string_append_printf(text, "The heap of %s %s: %s. ", heap->name,
					       figure_known(heap->allocator_bytes)
						       ? "is measured only roughly"
						       : "is not measured",
					       heap->reason);
	}
	if (text->len)
		process_warn(process, HEAP_WARNING, WARNING_NOTE, "%s", g_strchomp(text->str));
	else
		process_unwarn(process, HEAP_WARNING);
}

void heap_publish(struct process *process, const GArray *heaps, int error)
{
	g_array_set_size(process->heaps, 0);
	process->now.allocator_bytes = FIGURE_ABSENT;
	if (!error) {
		g_array_append_vals(process->heaps, heaps->data, heaps->len);
		if (!add_unread(process, heaps))
			process->now.allocator_bytes = heap_total_bytes(heaps);
	}

	/* Beside a shim, a heap that is not in use yet is no news. */
	if (process->plan.balance == SOURCE_SHIM && !process->plan.injected && !error &&
	    !process->heaps->len)
		process_unwarn(process, HEAP_WARNING);
	else
		warn_of_reasons(process, error);
}

static bool all_read_closely(const struct process *process)
{
	for (size_t i = 0; i < process->heaps->len; i++) {
		if (g_array_index(process->heaps, struct heap, i).reason[0])
			return false;
	}
	return figure_known(process->now.allocator_bytes);
}

void heap_check_balance(struct process *process, const struct balance_span *balance,
			unsigned *contradictions)
{
	double held = (double)process->now.allocator_bytes;
	double least = (double)balance->low_bytes * 0.95 - MIB;
	double most = (double)balance->high_bytes * 2 +
		      (double)balance->blocks * MOST_ROUNDING_BYTES +
		      ((double)balance->threads + 4) * MOST_THREAD_CACHE_BYTES;

	if (!figure_known(balance->low_bytes) || process->plan.light || process->plan.injected ||
	    !all_read_closely(process))
		return;
	/* An allocator that the shim does not cover has a warning already. */
	if (held >= least && (held <= most || !process_is_covered(process))) {
		*contradictions = 0;
		process_unwarn(process, BALANCE_WARNING);
	} else if (++*contradictions >= CONTRADICTIONS_TO_WARN) {
		process_warn(process, BALANCE_WARNING, WARNING_NOTE,
			     "The balance is %s, but the allocators' own structures hold %s: %s.",
			     units_bytes(balance->low_bytes).text,
			     units_bytes(process->now.allocator_bytes).text,
			     held < least ? "blocks were freed unseen by the shim, or noted for an "
					    "allocator of the program's own"
					  : "blocks were allocated unseen by the shim, or with an "
					    "alignment far above their size");
	}
}
