#include "sources/heap/walk.h"

#include <errno.h>
#include <string.h>

#include "allocators/usage.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "target/rollup.h"

/* A figure is flagged when more of it than this is in doubt, and withheld past the second. */
#define FLAGGED_DOUBT 0.03
#define WITHHELD_DOUBT 0.25

enum { SMALL_BYTES = 64 * 1024, LISTED_MAPPINGS = 5 };

struct survey {
	struct view *view;
	GArray *heaps;
	struct ledger *ledger;
	double cpu_s; /* when the last heap was done */
	struct usage sum;
	int64_t largest_bytes;
};

static void judge(const struct survey *survey, const struct usage *usage, struct heap *heap)
{
	double doubt = usage->error_bytes <= SMALL_BYTES
			       ? 0
			       : (double)usage->error_bytes / (double)MAX(usage->used_bytes, 1);

	if (usage->failure)
		g_strlcpy(heap->reason, usage->failure, sizeof(heap->reason));
	else if (!view_could_hold(survey->view, usage->used_bytes))
		g_strlcpy(heap->reason, "it claims more memory than the process has",
			  sizeof(heap->reason));
	else if (doubt <= WITHHELD_DOUBT) {
		heap->allocator_bytes = usage->used_bytes;
		heap->error_bytes = usage->error_bytes;
	}
	if (!heap->reason[0] && doubt > FLAGGED_DOUBT)
		g_snprintf(heap->reason, sizeof(heap->reason),
			   "%s of it changed as it was read, or is in swap or damaged",
			   units_bytes(usage->error_bytes).text);
}

static void add_heap(void *context, struct usage *usage)
{
	struct survey *survey = context;
	double cpu_s = clock_thread_cpu_s();
	struct heap heap = { .time_s = clock_now_s(),
			     .took_s = cpu_s - survey->cpu_s,
			     .allocator_bytes = FIGURE_ABSENT,
			     .error_bytes = FIGURE_ABSENT };

	/* From 2.42 on, glibc sets up its arena even where another allocator serves every call. */
	if (!usage->failure && !usage->used_bytes && !usage->error_bytes && !usage->retained_bytes)
		return;
	survey->cpu_s = cpu_s;
	g_strlcpy(heap.name, usage->name, sizeof(heap.name));
	text_copy(heap.path, sizeof(heap.path), usage->path, -1);
	judge(survey, usage, &heap);
	g_array_append_val(survey->heaps, heap);

	survey->sum.unplaced |= usage->unplaced || !figure_known(heap.allocator_bytes);
	if (survey->sum.unplaced)
		return;
	survey->sum.used_bytes += usage->used_bytes;
	survey->sum.live_bytes += usage->live_bytes;
	survey->sum.slack_bytes += usage->slack_bytes;
	survey->sum.pinned_bytes += usage->pinned_bytes;
	survey->sum.retained_bytes += usage->retained_bytes;
	if (usage->live_bytes + usage->slack_bytes + usage->retained_bytes >=
	    survey->largest_bytes) {
		survey->largest_bytes =
			usage->live_bytes + usage->slack_bytes + usage->retained_bytes;
		survey->ledger->allocator = usage->name;
	}
}

int survey_heaps(struct view *view, GArray *heaps, struct ledger *ledger)
{
	struct survey survey = { view, heaps, ledger, .cpu_s = clock_thread_cpu_s() };
	const struct usage *sum = &survey.sum;

	jemalloc_measure(view, ledger->classes, add_heap, &survey);
	glibc_measure(view, add_heap, &survey);

	ledger->source = "heap";
	ledger->time_s = clock_now_s();
	if (heaps->len && !sum->unplaced) {
		ledger->live_bytes = sum->live_bytes;
		ledger->slack_bytes = sum->slack_bytes;
		ledger->pinned_bytes = sum->pinned_bytes;
		ledger->retained_bytes = sum->retained_bytes;
		ledger->trimmable_bytes = sum->retained_bytes;
		ledger->untouched_bytes = MAX(sum->used_bytes - sum->live_bytes, 0);
		ledger->own_bytes = 0;
	}
	return view_check(view);
}

static int by_falling_size(const void *a, const void *b)
{
	const struct ledger_mapping *left = a, *right = b;

	return (left->resident_bytes < right->resident_bytes) -
	       (left->resident_bytes > right->resident_bytes);
}

static void list_mappings(struct view *view, GArray *listed)
{
	const GArray *maps = view_maps(view);

	for (size_t i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);
		struct ledger_mapping part = { .start = mapping->start };
		const char *slash = strrchr(mapping->path, '/');

		if (!mapping->writable || mapping->shared)
			continue;
		part.resident_bytes = view_resident_bytes(view, mapping->start, mapping->end) -
				      view_claimed_bytes(view, i);
		if (part.resident_bytes < SMALL_BYTES)
			continue;
		text_copy(part.name, sizeof(part.name), slash ? slash + 1 : mapping->path, -1);
		g_array_append_val(listed, part);
	}
	g_array_sort(listed, by_falling_size);
	g_array_set_size(listed, MIN(listed->len, LISTED_MAPPINGS));
}

/* Takes as much of the excess from a row as it has. */
static void give_up(figure *row, int64_t *excess)
{
	int64_t taken = MIN(*row, *excess);

	*row -= taken;
	*excess -= taken;
}

bool survey_balance_ledger(struct view *view, struct ledger *ledger)
{
	int64_t heap_bytes = ledger->live_bytes + ledger->slack_bytes + ledger->retained_bytes;
	int64_t excess = MAX(heap_bytes - ledger->other_anon_bytes, 0),
		live_bytes = ledger->live_bytes;

	if ((double)excess > SMALL_BYTES + (double)heap_bytes * FLAGGED_DOUBT)
		return false;
	ledger->other_anon_bytes -= heap_bytes - excess;

	/* Pages went back to the kernel during the walk, most likely free ones. */
	give_up(&ledger->retained_bytes, &excess);
	give_up(&ledger->slack_bytes, &excess);
	give_up(&ledger->live_bytes, &excess);
	ledger->untouched_bytes += live_bytes - ledger->live_bytes;
	ledger->trimmable_bytes = ledger->retained_bytes;
	ledger->pinned_bytes = MIN(ledger->pinned_bytes, ledger->slack_bytes);

	list_mappings(view, ledger->mappings);
	return true;
}

figure heap_total_bytes(const GArray *heaps)
{
	figure total = heaps->len ? 0 : FIGURE_ABSENT;

	for (size_t i = 0; i < heaps->len; i++) {
		figure bytes = g_array_index(heaps, struct heap, i).allocator_bytes;

		if (!figure_known(bytes) || __builtin_add_overflow(total, bytes, &total))
			return FIGURE_ABSENT;
	}
	return total;
}

int heap_walk(struct target *target, const struct job *job, GArray *heaps, struct ledger **ledger)
{
	struct ledger *built = ledger_new();
	g_autoptr(GArray) maps = NULL;
	struct view *view = NULL;
	int err = target_read_maps(target, &maps);

	if (ledger)
		*ledger = NULL;
	if (!err)
		err = view_open(target, maps, job, &view);
	if (!err)
		err = survey_heaps(view, heaps, built);
	if (ledger && !err && figure_known(built->live_bytes) &&
	    !rollup_start_ledger(target, built) && survey_balance_ledger(view, built) &&
	    !view_check(view))
		*ledger = g_steal_pointer(&built);
	ledger_free(built);
	view_close(view);
	return err && !target_alive(target) ? -ESRCH : err;
}
