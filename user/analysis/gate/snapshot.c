#include "analysis/gate/snapshot.h"

#include "analysis/gate/suppressions.h"
#include "base/clock.h"

static int match_address(const struct snapshot_request *request, GHashTable *known,
			 uint64_t address)
{
	int rule = SUPPRESSION_NONE;
	void *value;

	if (g_hash_table_lookup_extended(known, GSIZE_TO_POINTER(address), NULL, &value))
		return GPOINTER_TO_INT(value);

	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct frame));

	symbols_resolve(request->symbols, address, frames);
	for (unsigned i = 0; i < frames->len && rule == SUPPRESSION_NONE; i++)
		rule = suppressions_match(request->suppressions,
					  &g_array_index(frames, struct frame, i));
	g_hash_table_insert(known, GSIZE_TO_POINTER(address), GINT_TO_POINTER(rule));
	return rule;
}

static int *match_stacks(const struct snapshot_request *request, const GArray *stacks)
{
	g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
	int *rules = g_new(int, stacks->len + 1);

	for (unsigned i = 0; i < stacks->len; i++) {
		const struct tally_stack *stack = &g_array_index(stacks, struct tally_stack, i);

		rules[i] = SUPPRESSION_NONE;
		for (size_t f = 0; f < stack->depth && rules[i] == SUPPRESSION_NONE; f++)
			rules[i] = match_address(request, known, stack->frames[f]);
	}
	return rules;
}

/* The index of the first of the times that is not before time_s. */
static unsigned place(const GArray *times, double time_s)
{
	unsigned low = 0, high = times->len;

	while (low < high) {
		unsigned middle = low + (high - low) / 2;

		if (g_array_index(times, double, middle) < time_s)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool add_birth(void *context, const struct page_sample *sample)
{
	struct heap_snapshot *snapshot = context;
	const struct tally_stack *stack = tally_find(snapshot->tally, sample->stack_id);

	if (stack && snapshot_rule(snapshot, stack) != SUPPRESSION_NONE) {
		int64_t *sum = &snapshot->suppressed_bytes[place(
			snapshot->times, clock_from_monotonic_ns(sample->birth_ns))];

		*sum += CLAMP(sample->bytes, 0, TALLY_MAX_BYTES - *sum);
	}
	return true;
}

/* The blocks' birth times say what was suppressed at moments between two snapshots. */
static int sum_births(struct heap_snapshot *snapshot, const struct page *page)
{
	int err = page_visit_samples(page, add_birth, snapshot);

	for (unsigned i = 1; i < snapshot->times->len; i++)
		snapshot->suppressed_bytes[i] += snapshot->suppressed_bytes[i - 1];
	return err;
}

struct heap_snapshot *snapshot_take(const struct snapshot_request *request, const struct job *job)
{
	struct tally *tally;

	if (tally_take(request->page, request->since_s, job, &tally) < 0)
		return NULL;

	struct heap_snapshot *snapshot = g_atomic_rc_box_new0(struct heap_snapshot);

	snapshot->tally = tally;
	snapshot->symbols = symbols_ref(request->symbols);
	snapshot->times = g_array_ref(request->times);
	snapshot->suppressed_bytes = g_new0(int64_t, request->times->len + 1);
	symbols_update(request->symbols, request->page);
	if (request->suppressions)
		snapshot->rules = match_stacks(request, tally->stacks);
	if (request->times->len && sum_births(snapshot, request->page) < 0)
		snapshot_unref(g_steal_pointer(&snapshot));
	return snapshot;
}

struct heap_snapshot *snapshot_ref(struct heap_snapshot *snapshot)
{
	return snapshot ? g_atomic_rc_box_acquire(snapshot) : NULL;
}

static void clear_snapshot(void *data)
{
	struct heap_snapshot *snapshot = data;

	tally_unref(snapshot->tally);
	symbols_unref(snapshot->symbols);
	g_array_unref(snapshot->times);
	g_free(snapshot->rules);
	g_free(snapshot->suppressed_bytes);
}

void snapshot_unref(struct heap_snapshot *snapshot)
{
	if (snapshot)
		g_atomic_rc_box_release_full(snapshot, clear_snapshot);
}

int snapshot_rule(const struct heap_snapshot *snapshot, const struct tally_stack *stack)
{
	const struct tally_stack *first =
		&g_array_index(snapshot->tally->stacks, struct tally_stack, 0);

	return snapshot->rules ? snapshot->rules[stack - first] : SUPPRESSION_NONE;
}

bool snapshot_counts(const struct heap_snapshot *snapshot, const struct tally_stack *stack)
{
	return stack->kind != SITE_INHERITED && stack->kind != SITE_FAILED &&
	       snapshot_rule(snapshot, stack) == SUPPRESSION_NONE;
}

int64_t snapshot_suppressed_at(const struct heap_snapshot *snapshot, double time_s)
{
	unsigned at = place(snapshot->times, time_s);

	return at < snapshot->times->len ? snapshot->suppressed_bytes[at] : 0;
}
