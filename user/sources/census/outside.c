#include "sources/census/outside.h"

#include <string.h>

#include "base/text.h"

enum { MOST_MAPPINGS = 8, PAGE = RESIDENCY_PAGE_BYTES };

/*
 * A thread's stack lies on a guard, and ends in its thread control block, whose first and third
 * words hold its own address. So do the stacks that glibc keeps after their threads have ended.
 */
static bool is_thread_stack(struct terrain *terrain, size_t index)
{
	const struct mapping *mapping = &g_array_index(terrain->maps, struct mapping, index);
	uint64_t words[PAGE / sizeof(uint64_t)], top = mapping->end - PAGE;
	const struct mapping *guard;

	if (!index || mapping->inode)
		return false;
	guard = mapping - 1;
	if (guard->end != mapping->start || guard->readable || guard->inode ||
	    !residency_read(terrain->residency, top, words, sizeof(words)))
		return false;
	for (size_t i = 0; i + 2 < G_N_ELEMENTS(words); i++) {
		if (words[i] == top + i * sizeof(words[0]) && words[i + 2] == words[i])
			return true;
	}
	return false;
}

static int by_resident_bytes(const void *left, const void *right)
{
	const struct ledger_mapping *a = left, *b = right;

	return (a->resident_bytes < b->resident_bytes) - (a->resident_bytes > b->resident_bytes);
}

static void list_mapping(struct ledger *ledger, uint64_t start, int64_t bytes, const char *name)
{
	struct ledger_mapping mapping = { start, bytes, "" };
	GArray *list = ledger->mappings;

	if (list->len == MOST_MAPPINGS &&
	    bytes <= g_array_index(list, struct ledger_mapping, list->len - 1).resident_bytes)
		return;
	text_copy(mapping.name, sizeof(mapping.name), name, -1);
	g_array_append_val(list, mapping);
	g_array_sort(list, by_resident_bytes);
	g_array_set_size(list, MIN(list->len, MOST_MAPPINGS));
}

static const char *name_of(const struct mapping *mapping)
{
	if (mapping->path[0] == '/')
		return strrchr(mapping->path, '/') + 1;
	if (mapping->path[0])
		return mapping->path;
	return mapping->executable ? "[anonymous code]" : "[anonymous]";
}

void outside_report(struct terrain *terrain, int64_t unseen_bytes, struct ledger *ledger)
{
	ledger->other_anon_bytes = unseen_bytes;
	ledger->stack_bytes = 0;
	if (unseen_bytes)
		list_mapping(ledger, 0, unseen_bytes,
			     "[jemalloc blocks that the shim did not see]");

	for (size_t i = 0; i < terrain->maps->len; i++) {
		const struct mapping *mapping = &g_array_index(terrain->maps, struct mapping, i);
		int64_t bytes = terrain->outside_bytes[i];

		if (!bytes)
			continue;
		ledger->other_anon_bytes += bytes;
		if (g_str_equal(mapping->path, "[stack]") || is_thread_stack(terrain, i))
			ledger->stack_bytes += bytes;
		else
			list_mapping(ledger, mapping->start, bytes, name_of(mapping));
	}
}
