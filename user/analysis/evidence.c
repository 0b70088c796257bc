#include "analysis/evidence.h"

#include "analysis/runtime_upkeep.h"

enum { MIN_MOVEMENT_BYTES = 4 * MIB, HUGE_BYTES = 1024 * MIB };
enum { HISTORY_POINTS = 256, HOST_HISTORY_POINTS = 64 };

static const double LARGE_SHARE = 0.3, HUGE_SHARE = 0.1, MOVEMENT_SHARE = 0.1, GROWTH_SHARE = 0.01;
static const double LASTING_SHARE = 0.001;
static const double SETTLE_S = 1, PAUSE_S = 2, CYCLE_S = 5, FRESH_S = 5, HISTORY_S = 3600;

void dossier_init(struct dossier *dossier, const struct process *process)
{
	*dossier = (struct dossier){ .peak_rss_bytes = FIGURE_ABSENT };
	series_init(&dossier->memory,
		    process->plan.attention == ATTENTION_GLANCE ? HOST_HISTORY_POINTS
								: HISTORY_POINTS,
		    HISTORY_S);
	series_init(&dossier->own_memory, HOST_HISTORY_POINTS, HISTORY_S);
	series_init(&dossier->private_less_rss, HOST_HISTORY_POINTS, HISTORY_S);
	series_init(&dossier->threads, HOST_HISTORY_POINTS, HISTORY_S);
}

void dossier_clear(struct dossier *dossier)
{
	series_clear(&dossier->memory);
	series_clear(&dossier->own_memory);
	series_clear(&dossier->private_less_rss);
	series_clear(&dossier->threads);
	g_clear_pointer(&dossier->censuses, g_array_unref);
}

static figure memory_bytes(const struct reading *now)
{
	if (!figure_known(now->rss_anon_bytes))
		return now->rss_bytes;
	return now->rss_anon_bytes + figure_or_zero(now->rss_shmem_bytes) +
	       figure_or_zero(now->swap_bytes);
}

/* A process that was read on the host before keeps that past, less the file pages it has now. */
static void note_memory(struct dossier *dossier, const struct process *process)
{
	const struct series *past = &process->rss_history;
	figure offset = figure_minus(process->now.rss_bytes, memory_bytes(&process->now));
	size_t inherited = dossier->memory.count ? 0 : past->count;

	for (size_t i = 0; i < inherited && past->points[i].time_s < process->now.time_s; i++)
		series_add(&dossier->memory, past->points[i].time_s,
			   figure_minus(past->points[i].low, offset));
	series_add(&dossier->memory, process->now.time_s, memory_bytes(&process->now));
}

/*
 * A member of a group is left out, as the group counts the copies of all its members. On the host
 * the rates of a fork and its parent are added up. One copy makes a page private in both, so there
 * PSS gives each its share.
 */
static void note_sharing(struct dossier *dossier, const struct process *process)
{
	const struct sharing *sharing = &process->sharing;
	bool is_named = process->role == ROLE_NAMED;
	bool is_forked = dossier->own_memory.count ||
			 sharing->anon_bytes - sharing->pss_anon_bytes >= MIN_GROWTH_BYTES;

	if (!(is_named || (process_is_on_host(process) && is_forked)) ||
	    !figure_known(process->now.pss_bytes) || sharing->time_s <= dossier->sharing_s)
		return;
	dossier->sharing_s = sharing->time_s;
	series_add(&dossier->own_memory, sharing->time_s,
		   is_named ? sharing->private_bytes : sharing->pss_anon_bytes);
	series_add(&dossier->private_less_rss, sharing->time_s,
		   sharing->private_bytes - sharing->rss_bytes);
}

void dossier_note_reading(struct dossier *dossier, const struct process *process)
{
	const struct reading *now = &process->now;

	note_memory(dossier, process);
	note_sharing(dossier, process);
	if (process->ledger)
		series_add(&dossier->threads, now->time_s, now->threads);
	if (dossier->readings++ == 0)
		dossier->first_s = now->time_s;
	dossier->rss_sum += (double)figure_or_zero(now->rss_bytes);
	if ((double)now->peak_rss_bytes > 1.1 * (double)dossier->peak_rss_bytes) {
		dossier->peak_rss_bytes = now->peak_rss_bytes;
		dossier->peak_s = now->time_s;
	}
}

bool dossier_note_ledger(struct dossier *dossier, const struct process *process)
{
	/* A source withdraws a ledger that it no longer trusts. */
	if (!process->ledger)
		g_clear_pointer(&dossier->censuses, g_array_unref);
	return censuses_note(&dossier->censuses, process->ledger);
}

bool dossier_suffices(const struct dossier *dossier, const struct process *process)
{
	const struct series *history = &dossier->memory;

	return history->count >= GROWTH_MIN_POINTS &&
	       series_span_s(history) >= VERDICT_MIN_SPAN_S && figure_known(process->now.rss_bytes);
}

static struct growth growth_over(const struct series *history, double min_span_s, int64_t min_bytes,
				 double min_share)
{
	struct growth growth =
		growth_ongoing(history, (struct growth_query){ .min_span_s = min_span_s,
							       .min_bytes = min_bytes,
							       .min_share = min_share });
	struct swing since = series_swing(history, growth.span_s);

	/* The floors lag, so they still rise for a moment after everything was freed. */
	if (growth.bytes && since.last - since.low < growth.bytes / 8)
		return (struct growth){ .state = GROWTH_NONE };
	return growth;
}

struct growth evidence_growth(const struct series *history, int64_t min_bytes, double min_share)
{
	return growth_over(history, VERDICT_MIN_SPAN_S, min_bytes, min_share);
}

struct growth evidence_notable_growth(const struct series *history, int64_t min_bytes)
{
	struct growth growth = evidence_growth(history, min_bytes, GROWTH_SHARE);

	return growth.bytes ? growth : growth_over(history, LASTING_S, min_bytes, LASTING_SHARE);
}

int64_t evidence_least_heap_growth(const struct process *process)
{
	return MAX(MIN_HEAP_GROWTH_BYTES, process_heap_noise_bytes(process));
}

bool evidence_heap_rose_and_fell(const struct evidence *evidence, double from_s)
{
	const struct process *process = evidence->process;
	double span_s = process->now.time_s - from_s;
	struct swing heap = series_swing(&process->balance_history, span_s);
	struct swing memory = series_swing(&evidence->dossier->memory, span_s);
	int64_t least = (memory.high - memory.first) / PLAIN_RSS_PER_BALANCE;

	return heap.high - MAX(heap.first, heap.last) > least && heap.rebound_bytes < least;
}

/* Whether a part's growth is only the heap's doing, and so no finding of its own. */
static bool follows_heap(const struct evidence *evidence, enum part part, struct growth growth)
{
	double heap_rate = evidence->heap.bytes_per_s, memory_rate = evidence->memory.bytes_per_s;

	switch (part) {
	case PART_CACHED:
		return plan_judges_balance(&evidence->process->plan) &&
		       heap_rate > growth.bytes_per_s;
	case PART_PINNED:
	case PART_RETAINED:
		/* A free fills these in one jump, and a growing heap wastes in proportion. */
		return evidence_heap_rose_and_fell(evidence, growth.from_s) ||
		       heap_rate > MIN(growth.bytes_per_s, memory_rate / 2);
	case PART_UNSPLIT:
		return heap_rate * PLAIN_RSS_PER_BALANCE >= growth.bytes_per_s;
	default:
		return false;
	}
}

static struct growth at_most(struct growth growth, double bytes_per_s)
{
	if (growth.bytes_per_s > bytes_per_s) {
		growth.bytes_per_s = bytes_per_s;
		growth.bytes = (int64_t)MIN(bytes_per_s * growth.span_s, 0x1p62);
	}
	return growth;
}

/* The allocator moves memory among the other parts, so one of those can rise at no cost. */
static bool stands_alone(enum part part)
{
	return part == PART_STACKS || part == PART_RUNTIME || part == PART_MAPPED ||
	       part == PART_SHARED;
}

/* Censuses can be too few to show that a rise has ended. Readings then move by far less. */
static bool has_ended(const struct evidence *evidence, struct growth growth)
{
	return growth_has_ended(&evidence->dossier->memory, growth,
				MAX((evidence->process->now.time_s - growth.from_s) / 3, PAUSE_S));
}

/* Blocks come and go, and free space even more, so a little more of either is not what grows. */
static int64_t least_lead_bytes(enum part part)
{
	if (part == PART_PINNED || part == PART_RETAINED)
		return MIN_GROWTH_BYTES;
	return part == PART_LIVE ? MIN_GROWTH_BYTES / 2 : 0;
}

static void measure_parts(struct evidence *evidence)
{
	const GArray *censuses = evidence->dossier->censuses;
	bool is_fresh = censuses && process_ledger_age_s(evidence->process) < FRESH_S;
	double explained_rate = 0;
	struct growth lead_growth;
	enum part lead;

	if (evidence->memory.bytes &&
	    !censuses_attribute(censuses, evidence->memory, &lead, &lead_growth))
		evidence->memory = (struct growth){ .state = GROWTH_NONE };
	for (enum part part = 0; part < PART_COUNT; part++) {
		if (evidence->memory.bytes || (is_fresh && stands_alone(part)))
			evidence->parts[part] = censuses_growth(censuses, part);
		/* A short rise, as at start-up, says little once the ledger is older than that. */
		if (censuses && !is_fresh &&
		    evidence->parts[part].span_s < process_ledger_age_s(evidence->process))
			evidence->parts[part] = (struct growth){ .state = GROWTH_NONE };
		if (stands_alone(part) && has_ended(evidence, evidence->parts[part]))
			evidence->parts[part] = (struct growth){ .state = GROWTH_NONE };
		explained_rate += evidence->parts[part].bytes_per_s;
	}
	if (!evidence->memory.bytes)
		return;

	double memory_rate = evidence->memory.bytes_per_s;

	if (lead_growth.bytes < least_lead_bytes(lead))
		lead_growth = (struct growth){ .state = GROWTH_NONE };
	/* Two censuses at different points of a cycle can show any part rising: they come last. */
	if (!evidence->parts[lead].bytes && explained_rate < memory_rate / 2 &&
	    evidence->heap.bytes_per_s < memory_rate / 2)
		evidence->parts[lead] = lead_growth;
	for (enum part part = 0; part < PART_COUNT; part++) {
		struct growth *growth = &evidence->parts[part];

		if (!stands_alone(part))
			*growth = at_most(*growth, memory_rate);
		if (growth->bytes && follows_heap(evidence, part, *growth))
			*growth = (struct growth){ .state = GROWTH_NONE };
	}
}

/* The range that a figure keeps to: that of its cycles if it has any, else that of late. */
static struct swing range_of(const struct series *series, int64_t tolerance)
{
	struct swing cycles = series_swing(series, CYCLE_S), lately = series_swing(series, PAUSE_S);

	if (cycles.rebound_bytes > tolerance && lately.high - lately.low > tolerance)
		return cycles;
	return series_swing(series, SETTLE_S);
}

static int64_t movement_of(struct swing range, int64_t tolerance)
{
	return range.rebound_bytes > tolerance ? 0 : range.high - range.low;
}

static bool in_range(int64_t value, struct swing range, int64_t tolerance)
{
	return value >= range.low - tolerance && value <= range.high + tolerance;
}

/* Whether the heap was, at the census, within the range that it keeps to now. */
static bool heap_is_as_counted(const struct process *process, struct swing heap, int64_t tolerance,
			       int64_t *reused_bytes)
{
	const struct series *history = &process->balance_history;
	const struct ledger *ledger = process->ledger;
	struct swing since;

	*reused_bytes = heap.high - heap.low;
	if (!history->count)
		return true;
	if (process->plan.ledger == SOURCE_SHIM) {
		int64_t counted = figure_or_zero(ledger->live_bytes) +
				  figure_or_zero(ledger->untouched_bytes);

		*reused_bytes = MAX(0, heap.high - counted);
		return in_range(counted, heap, tolerance);
	}
	/* The heap reader has just seen it fall, which is no cycle. */
	if (!plan_judges_balance(&process->plan) && !heap.rebound_bytes && heap.last == heap.low)
		*reused_bytes = 0;
	/* The ledger and the history may measure different things, so compare over time. */
	since = series_swing(history, process->now.time_s - ledger->time_s);
	return (in_range(since.low, heap, tolerance) && in_range(since.high, heap, tolerance)) ||
	       !plan_judges_balance(&process->plan);
}

static int64_t outside_movement(const struct process *process, int64_t tolerance)
{
	const struct series *histories[] = { &process->page_table_history,
					     &process->open_file_history,
					     &process->socket_history };
	int64_t moved = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(histories); i++)
		moved = MAX(moved, movement_of(range_of(histories[i], tolerance), tolerance));
	return moved;
}

static void measure_movement(struct evidence *evidence)
{
	const struct process *process = evidence->process;
	const struct census *census = evidence->census;
	int64_t tolerance =
		MAX(MIN_MOVEMENT_BYTES, (int64_t)(MOVEMENT_SHARE * (double)evidence->rss_bytes));
	struct swing heap = range_of(&process->balance_history, tolerance);
	struct swing memory = range_of(&evidence->dossier->memory, tolerance);
	int64_t own_growth = censuses_own_growth_bytes(evidence->dossier->censuses,
						       process->now.time_s - SETTLE_S);
	/* The heap reader's figure moves only with its ledger, and no sooner. */
	int64_t moved = MAX(plan_judges_balance(&process->plan) ? movement_of(heap, tolerance) : 0,
			    movement_of(memory, tolerance) - own_growth);
	int64_t moved_outside = outside_movement(process, tolerance);

	evidence->is_falling = moved > tolerance &&
			       MAX(heap.high - heap.last, memory.high - memory.last) > tolerance;
	if (MAX(moved, moved_outside) > tolerance)
		evidence->moved_bytes = MAX(moved, moved_outside);
	/* What grows is always moving, and must not hide what is large beside it. */
	evidence->is_current =
		census && heap_is_as_counted(process, heap, tolerance, &evidence->reused_bytes) &&
		in_range(census_total(census) + census->own_bytes, memory, tolerance) &&
		(moved <= tolerance ||
		 (!evidence->is_falling && (evidence->heap.bytes || evidence->memory.bytes)));
}

struct evidence evidence_gather(const struct dossier *dossier, const struct process *process)
{
	const struct census *census = censuses_last(dossier->censuses);
	struct evidence evidence = {
		.process = process,
		.dossier = dossier,
		.census = census,
		.rss_bytes = process->now.rss_bytes - (census ? census->own_bytes : 0),
		.heap = evidence_notable_growth(&process->balance_history,
						evidence_least_heap_growth(process)),
		.memory = evidence_notable_growth(&dossier->memory, MIN_GROWTH_BYTES),
	};

	measure_parts(&evidence);
	runtime_discount_upkeep(&evidence);
	measure_movement(&evidence);
	return evidence;
}

bool evidence_is_large(const struct evidence *evidence, figure bytes)
{
	double share = bytes >= HUGE_BYTES ? HUGE_SHARE : LARGE_SHARE;

	return bytes >= LARGE_BYTES && (double)bytes >= share * (double)evidence->rss_bytes;
}

int64_t evidence_part_bytes(const struct evidence *evidence, enum part part)
{
	return evidence->is_current ? evidence->census->parts[part] : 0;
}

struct finding finding_of_growth(enum finding_cause cause, enum verdict_kind verdict, figure bytes,
				 struct growth growth)
{
	return (struct finding){ .cause = cause,
				 .verdict = verdict,
				 .bytes = bytes,
				 .growth_bytes_per_s = (figure)CLAMP(growth.bytes_per_s, 1, 0x1p62),
				 .bound = BOUND_NONE };
}

struct finding finding_of_size(enum finding_cause cause, enum verdict_kind verdict, figure bytes)
{
	return (struct finding){ .cause = cause, .verdict = verdict, .bytes = bytes };
}
