/*
 * The rules of the verdict, as docs/reference/verdict.md states them. Readings are frequent and say
 * whether memory grows; ledgers may be minutes apart, and say which row it is.
 */
#include <math.h>

#include "analysis/rules.h"
#include "analysis/verdict_census.h"
#include "model/source.h"

enum {
	MIB = 1 << 20,
	MIN_BALANCE_GROWTH_BYTES = MIB / 4,
	/* A rise of this fraction of the least growth is no growth, but is told. */
	CREEP_DIVISOR = 8,
	LARGE_BYTES = 16 * MIB,
	MIN_MOVEMENT_BYTES = 4 * MIB,
	/* Rounding and the side table can make RSS grow this many times as fast as the balance. */
	PLAIN_RSS_PER_BALANCE = 3,
	HISTORY_POINTS = 256,
};

static const double LARGE_SHARE = 0.3, MOVEMENT_SHARE = 0.1, GROWTH_SHARE = 0.01;
static const double SETTLE_S = 1, PAUSE_S = 2, CYCLE_S = 5, HISTORY_S = 3600;
static const double JUDGE_EVERY_S = 0.2, HOST_JUDGE_EVERY_S = 5;

struct verdict_rules {
	double due_s;
	double grew_s; /* when the rules last found growth */
	/* Anonymous and shared memory. On the host, RSS stands in for it and this stays empty. */
	struct series memory_history;
	GArray *censuses;
};

static const struct series *memory_history(const struct verdict_rules *judge,
					   const struct process *process)
{
	return process->plan.attention == ATTENTION_GLANCE ? &process->rss_history
							   : &judge->memory_history;
}

static figure memory_bytes(const struct process *process)
{
	if (!figure_known(process->now.rss_anon_bytes))
		return process->now.rss_bytes;
	return process->now.rss_anon_bytes + figure_or_zero(process->now.rss_shmem_bytes);
}

static bool has_evidence(const struct series *history)
{
	return history->count >= GROWTH_MIN_POINTS && series_span_s(history) >= VERDICT_MIN_SPAN_S;
}

static struct growth growth_of(const struct series *history, int64_t min_bytes, double min_share)
{
	return growth_ongoing(history, (struct growth_query){ .min_span_s = VERDICT_MIN_SPAN_S,
							      .min_bytes = min_bytes,
							      .min_share = min_share });
}

/* Whether memory rose because the heap was built up once, and that has since been freed. */
static bool heap_rose_and_fell(const struct verdict_rules *judge, const struct process *process,
			       double from_s)
{
	double span_s = process->now.time_s - from_s;
	struct swing heap = series_swing(&process->balance_history, span_s);
	struct swing memory = series_swing(memory_history(judge, process), span_s);
	int64_t least = (memory.high - memory.first) / PLAIN_RSS_PER_BALANCE;

	return heap.high - MAX(heap.first, heap.last) > least && heap.rebound_bytes < least;
}

/* False if nothing of the program's grows. */
static bool judge_growth(const struct verdict_rules *judge, const struct process *process,
			 struct verdict *verdict)
{
	struct growth heap = growth_of(
		&process->balance_history,
		MAX(MIN_BALANCE_GROWTH_BYTES, process_heap_noise_bytes(process)), GROWTH_SHARE);
	struct growth memory =
		growth_of(memory_history(judge, process), MIN_RSS_GROWTH_BYTES, GROWTH_SHARE);
	enum cause cause = CAUSE_HEAP;
	struct growth row = { 0 };
	enum attribution attribution = censuses_attribute(judge->censuses, memory, &cause, &row);
	bool heap_leads = heap.bytes > 0;

	/* A free fills these rows in one jump, which is no growth of theirs. */
	if (attribution == ROW_GROWS && (cause == CAUSE_RETAINED || cause == CAUSE_PINNED) &&
	    heap_rose_and_fell(judge, process, row.from_s))
		attribution = NOTHING_GROWS;
	/* Two censuses at different points of a cycle can show a row growing faster than memory. */
	if (attribution == ROW_GROWS && cause != CAUSE_HEAP)
		heap_leads &= heap.bytes_per_s > MIN(row.bytes_per_s, memory.bytes_per_s / 2);
	else if (attribution == SOMETHING_GROWS && judge->censuses)
		heap_leads &= heap.bytes_per_s * PLAIN_RSS_PER_BALANCE >= memory.bytes_per_s;

	if (heap_leads)
		*verdict = verdict_of_balance(process, heap);
	else if (attribution == ROW_GROWS)
		*verdict = verdict_of_growing(process, cause, row);
	else if (attribution == SOMETHING_GROWS)
		*verdict = verdict_of_unexplained_growth(process, memory);
	else
		return false;
	return true;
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

static bool is_large(int64_t bytes, int64_t rss_bytes)
{
	return bytes >= LARGE_BYTES && (double)bytes >= LARGE_SHARE * (double)rss_bytes;
}

/* The verdict of a ledger that is current. reused_bytes of its free space are in use by turns. */
static struct verdict judge_ledger(const struct census *census, const struct process *process,
				   int64_t reused_bytes)
{
	int64_t rss = process->ledger->rss_bytes - census->own_bytes;
	enum cause cause = census->rows[CAUSE_PINNED] > census->rows[CAUSE_RETAINED]
				   ? CAUSE_PINNED
				   : CAUSE_RETAINED;

	if (is_large(census->rows[cause] - reused_bytes, rss))
		return verdict_of_large(process, cause, census->rows[cause]);
	if (is_large(census->rows[cause], rss))
		return verdict_of_cycling(reused_bytes);
	if (is_large(census->unsplit_bytes - reused_bytes, rss))
		return verdict_of_unexplained_size(process, census->unsplit_bytes);
	return verdict_of_steady(process);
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
	/* The ledger and the history may measure different things, so compare over time. */
	since = series_swing(history, process->now.time_s - ledger->time_s);
	return (in_range(since.low, heap, tolerance) && in_range(since.high, heap, tolerance)) ||
	       !plan_judges_balance(&process->plan);
}

static struct verdict judge_rest(const struct verdict_rules *judge, const struct process *process)
{
	const struct census *census = censuses_last(judge->censuses);
	int64_t own = census ? census->own_bytes : 0, rss = process->now.rss_bytes - own;
	int64_t tolerance = MAX(MIN_MOVEMENT_BYTES, (int64_t)(MOVEMENT_SHARE * (double)rss));
	struct swing heap = range_of(&process->balance_history, tolerance);
	struct swing memory = range_of(memory_history(judge, process), tolerance);
	/* The heap reader's figure moves only with its ledger, and no sooner. */
	int64_t moved = MAX(
		plan_judges_balance(&process->plan) ? movement_of(heap, tolerance) : 0,
		movement_of(memory, tolerance) -
			censuses_own_growth_bytes(judge->censuses, process->now.time_s - SETTLE_S));
	int64_t reused, unexplained;

	if (moved > tolerance)
		return verdict_of_movement(moved);
	if (census && heap_is_as_counted(process, heap, tolerance, &reused) &&
	    in_range(census_total(census) + own, memory, tolerance))
		return judge_ledger(census, process, reused);

	unexplained = memory_bytes(process) - own - MAX(0, heap.high);
	return is_large(unexplained, rss) ? verdict_of_unexplained_size(process, unexplained)
					  : verdict_of_steady(process);
}

/* Beside a large heap, a young leak is too small for the rules. "Nothing grows" would be false. */
static void tell_creep(const struct verdict_rules *judge, const struct process *process,
		       struct verdict *verdict)
{
	struct growth heap = growth_of(
		&process->balance_history,
		MAX(MIN_BALANCE_GROWTH_BYTES / CREEP_DIVISOR, process_heap_noise_bytes(process)),
		0);
	struct growth memory =
		growth_of(memory_history(judge, process), MIN_RSS_GROWTH_BYTES / CREEP_DIVISOR, 0);

	if (heap.bytes)
		*verdict = verdict_of_creep("The heap", heap);
	else if (memory.bytes > 2 * censuses_own_growth_bytes(judge->censuses, memory.from_s) &&
		 !heap_rose_and_fell(judge, process, memory.from_s))
		*verdict = verdict_of_creep("RSS", memory);
}

/* Rules about the present. A process that ends keeps what they last found. */
static rule *const present_rules[] = { NULL };

/* Rules about events. They run from the first reading on, and once more after the end. */
static rule *const event_rules[] = { rule_oom_kill, NULL };

static void apply(rule *const *rules, struct process *process)
{
	const struct evidence evidence = { process };

	for (; *rules; rules++)
		(*rules)(&evidence, process->findings);
	findings_sort(process->findings);
	if (process->findings->len)
		process->verdict = finding_to_verdict((struct finding *)process->findings->data);
}

static void list_findings(struct process *process, struct verdict verdict)
{
	static const enum finding_cause causes[VERDICT_COUNT] = {
		[VERDICT_HEAP_GROWTH] = FINDING_HEAP_GROWTH,
		[VERDICT_RETENTION] = FINDING_RETENTION,
		[VERDICT_FRAGMENTATION] = FINDING_FRAGMENTATION,
		[VERDICT_NON_HEAP_GROWTH] = FINDING_MMAP_GROWTH,
	};

	process->verdict = verdict;
	g_array_set_size(process->findings, 0);
	if (verdict.kind > VERDICT_STEADY)
		findings_add(process->findings,
			     (struct finding){ causes[verdict.kind], verdict.kind, FIGURE_ABSENT,
					       .growth_bytes_per_s = FIGURE_ABSENT },
			     verdict.remedy, "%s", verdict.finding);
	apply(present_rules, process);
}

static void judge_now(struct verdict_rules *judge, struct process *process)
{
	double now_s = process->now.time_s;
	struct verdict verdict;

	if (!has_evidence(memory_history(judge, process)) || !figure_known(process->now.rss_bytes))
		return;
	if (!judge_growth(judge, process, &verdict))
		verdict = judge_rest(judge, process);
	else if (verdict.kind != VERDICT_UNKNOWN)
		judge->grew_s = now_s;
	if (verdict.kind == VERDICT_STEADY)
		tell_creep(judge, process, &verdict);

	/* Growth stands for a moment, so that freeing everything at exit does not hide it. */
	if (judge->grew_s == now_s || now_s - judge->grew_s > SETTLE_S)
		list_findings(process, verdict);
}

static void *verdict_open(struct process *process, const struct settings *settings)
{
	struct verdict_rules *judge = g_new0(struct verdict_rules, 1);

	(void)settings;
	judge->grew_s = -INFINITY;
	series_init(&judge->memory_history, HISTORY_POINTS, HISTORY_S);
	process->verdict = verdict_of_youth();
	return judge;
}

/* A process that was read on the host before keeps that past, less the file pages it has now. */
static void note_memory(struct verdict_rules *judge, const struct process *process)
{
	const struct series *past = &process->rss_history;
	figure file_bytes = figure_minus(process->now.rss_bytes, memory_bytes(process));
	size_t inherited = judge->memory_history.count ? 0 : past->count;

	for (size_t i = 0; i < inherited && past->points[i].time_s < process->now.time_s; i++)
		series_add(&judge->memory_history, past->points[i].time_s,
			   figure_minus(past->points[i].low, file_bytes));
	series_add(&judge->memory_history, process->now.time_s, memory_bytes(process));
}

static void verdict_read(void *state, struct process *process)
{
	struct verdict_rules *judge = state;
	bool on_host = process->plan.attention == ATTENTION_GLANCE;
	double now_s = process->now.time_s;

	if (!on_host)
		note_memory(judge, process);
	/* A source withdraws a ledger that it no longer trusts. */
	if (!process->ledger)
		g_clear_pointer(&judge->censuses, g_array_unref);
	if (!censuses_note(&judge->censuses, process->ledger) && now_s < judge->due_s)
		return;
	judge_now(judge, process);
	if (has_evidence(memory_history(judge, process)))
		judge->due_s = now_s + (on_host ? HOST_JUDGE_EVERY_S : JUDGE_EVERY_S);
}

/* A process that ended keeps the verdict of its life; one that goes on may have a new census. */
static bool verdict_finish(void *state, struct process *process)
{
	struct verdict_rules *judge = state;

	if (process->state == PROCESS_LEFT && censuses_note(&judge->censuses, process->ledger))
		judge_now(judge, process);
	apply(event_rules, process);
	return true;
}

static void verdict_close(void *state)
{
	struct verdict_rules *judge = state;

	series_clear(&judge->memory_history);
	g_clear_pointer(&judge->censuses, g_array_unref);
	g_free(judge);
}

const struct source analysis_verdict = {
	.open = verdict_open,
	.read = verdict_read,
	.finish = verdict_finish,
	.close = verdict_close,
};
