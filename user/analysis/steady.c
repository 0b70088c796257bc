#include "analysis/steady.h"

#include "analysis/interpreters.h"
#include "analysis/rules.h"
#include "analysis/runtime_upkeep.h"
#include "analysis/runtime_words.h"
#include "base/text.h"

/* A rise of this fraction of the least growth is no growth, but is told. */
enum { CREEP_DIVISOR = 8 };

/* Drift is slower than this, which is 2.6 GiB a day. */
enum { DRIFT_BYTES_PER_S = 32 * 1024 };

static const char WATCH_LONGER[] = "Watch for ten minutes: a warm-up ends, and a leak goes on.";

struct verdict verdict_of(enum verdict_kind kind, struct phrase finding, const char *remedy)
{
	struct verdict verdict = { .kind = kind };

	g_strlcpy(verdict.finding, finding.text, sizeof(verdict.finding));
	g_strlcpy(verdict.remedy, remedy, sizeof(verdict.remedy));
	return verdict;
}

static struct phrase gain_of(const struct site *site)
{
	return phrase_of("%s%s", site->error_bytes ? "about " : "",
			 units_bytes(site->growth_bytes).text);
}

/* A rise that is fast, or large enough for a finding by its bytes alone, is no drift. */
static struct verdict verdict_of_creep(const struct sites *sites, const char *name,
				       struct growth growth, int64_t least_bytes)
{
	const double day_s = 24 * 3600;
	const struct site *site = hoarder_behind(sites, growth);
	struct phrase grew = phrase_of("%s %s", name, phrase_grew(growth, FIGURE_ABSENT).text);
	struct phrase blame = { "" };
	bool is_fast =
		growth.bytes >= MIN_HEAP_GROWTH_BYTES && growth.bytes_per_s >= DRIFT_BYTES_PER_S;

	if (growth.bytes < least_bytes && !is_fast && !site)
		return verdict_of(
			VERDICT_STEADY,
			phrase_of("%s, which is too little so far to tell from drift.", grew.text),
			"");
	if (site)
		blame = phrase_of(" Meanwhile %s gained %s and freed nothing.",
				  phrase_site(site).text, gain_of(site).text);
	return verdict_of(
		VERDICT_UNKNOWN,
		phrase_of("%s. That may be a warm-up, but would be %s a day if it went on.%s",
			  grew.text,
			  units_bytes((int64_t)MIN(growth.bytes_per_s * day_s, 1e18)).text,
			  blame.text),
		WATCH_LONGER);
}

/*
 * Whether a figure has risen in bursts, has given nothing back, and has not yet paused for clearly
 * longer than it did between them. So few bursts are no trend, but neither are they steady.
 */
static struct growth climb_of(const struct series *history, int64_t least_bytes)
{
	enum { PARTS = 8 };
	/* A start-up is no burst. */
	double span_s = series_span_s(history) - VERDICT_MIN_SPAN_S;
	struct swing all = series_swing(history, span_s);
	int64_t bytes = all.last - all.first;
	double pause_s = 0, rose_s = 0;

	if (span_s <= 0 || bytes < MAX(least_bytes, all.last / 50) ||
	    all.first - all.low > bytes / 4 || all.rebound_bytes > bytes / 4 ||
	    all.high - all.last > bytes / 4)
		return (struct growth){ .state = GROWTH_NONE };

	const struct series_point *last = &history->points[history->count - 1];
	const struct series_point *point = history->points;

	/* The pauses are the times that it took from one eighth of the rise to the next. */
	for (int part = 1; part < PARTS; part++) {
		while (point < last && (point->time_s < last->time_s - span_s ||
					point->low < all.first + bytes / PARTS * part))
			point++;
		pause_s = part > 1 ? MAX(pause_s, point->time_s - rose_s) : 0;
		rose_s = point->time_s;
	}
	if (last->time_s - rose_s >= 1.5 * pause_s)
		return (struct growth){ .state = GROWTH_NONE };
	return (struct growth){ GROWTH_UNEVEN, last->time_s - span_s, span_s, bytes,
				.bytes_per_s = (double)bytes / span_s };
}

static struct growth rise_of(const struct series *history, int64_t least_bytes)
{
	struct growth growth = evidence_growth(history, least_bytes / CREEP_DIVISOR, 0);

	return growth.bytes ? growth : climb_of(history, MAX(least_bytes, MIN_GROWTH_BYTES));
}

static int64_t least_heap_creep(const struct process *process)
{
	return MAX(MIN_HEAP_GROWTH_BYTES, CREEP_DIVISOR * process_heap_noise_bytes(process));
}

/* Of a rise too small for the rules, "nothing grows" would be false. Empty if there is none. */
static struct verdict creep(const struct evidence *evidence)
{
	const struct process *process = evidence->process;
	const struct series *memory = &evidence->dossier->memory;
	const struct {
		const char *name;
		const struct series *history;
		int64_t least_bytes;
		bool holds_heap;
	} figures[] = {
		{ "The heap", &process->balance_history, least_heap_creep(process), true },
		{ "RSS", memory, MIN_GROWTH_BYTES, true },
		{ "Open files in memory", &process->open_file_history, MIN_GROWTH_BYTES, false },
		{ "Socket buffers", &process->socket_history, MIN_GROWTH_BYTES, false },
		{ "Page tables", &process->page_table_history, MIN_GROWTH_BYTES, false },
	};
	struct phrase climb = runtime_describe_climb(evidence);
	struct verdict first = { 0 };

	if (climb.text[0])
		return verdict_of(VERDICT_UNKNOWN, climb, WATCH_LONGER);
	for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
		struct growth growth = rise_of(figures[i].history, figures[i].least_bytes);
		int64_t own = censuses_own_growth_bytes(evidence->dossier->censuses, growth.from_s);

		if (!growth.bytes || (figures[i].history == memory &&
				      (growth.bytes <= 2 * own ||
				       evidence_heap_rose_and_fell(evidence, growth.from_s))))
			continue;

		struct verdict verdict =
			verdict_of_creep(figures[i].holds_heap ? process->sites : NULL,
					 figures[i].name, growth, figures[i].least_bytes);

		verdict.clears_heap = figures[i].history != &process->balance_history &&
				      plan_judges_balance(&process->plan) &&
				      !process_is_estimated(process);
		/* One figure's drift must not hide another's rise. */
		if (verdict.kind != VERDICT_STEADY)
			return verdict;
		if (!first.finding[0])
			first = verdict;
	}
	return first;
}

bool steady_is_unearned(const struct evidence *evidence, const GArray *findings)
{
	const struct process *process = evidence->process;
	bool explains_rss = false;

	for (guint i = 0; i < findings->len; i++) {
		const struct finding *finding = &g_array_index(findings, struct finding, i);

		if (finding->verdict != VERDICT_STEADY)
			return false;
		explains_rss |=
			finding->growth_bytes_per_s > 0 && finding->cause != FINDING_MAPPED_FILES;
	}
	if (!findings->len)
		return false;
	if (runtime_describe_climb(evidence).text[0])
		return true;
	if (explains_rss)
		return rise_of(&process->balance_history, least_heap_creep(process)).bytes >=
		       MIN_GROWTH_BYTES;

	struct verdict verdict = creep(evidence);

	return verdict.finding[0] && verdict.kind != VERDICT_STEADY;
}

/* A site that frees nothing, and whose blocks are not all from the start; or NULL. */
static const struct site *hoarder(const struct sites *sites, double span_s)
{
	const struct site *best = NULL;

	for (guint i = 0; sites && i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		if (site_hoards(sites, site, span_s) && site->growth_bytes >= MIB &&
		    (!best || site->growth_bytes > best->growth_bytes))
			best = site;
	}
	return best;
}

/* The floor of a heap says little after only a few teeth, or if a site says otherwise. */
static struct verdict verdict_of_teeth(const struct evidence *evidence, unsigned teeth)
{
	const struct process *process = evidence->process;
	const struct site *site = hoarder(process->sites, series_span_s(&process->balance_history));
	struct phrase doubt = phrase_of(
		"The heap rises and falls, and has done so only %s: a leak beneath that would not "
		"show yet.",
		phrase_count(teeth, "time").text);

	if (teeth >= GROWTH_TEETH_NEEDED)
		doubt = phrase_of("The heap rises and falls by far more, which can hide a leak.");

	if (!site)
		return verdict_of(VERDICT_STEADY, phrase_of("No growth so far. %s", doubt.text),
				  "");
	return verdict_of(VERDICT_UNKNOWN,
			  phrase_of("%s has gained %s and frees nothing. %s",
				    phrase_site(site).text, gain_of(site).text, doubt.text),
			  "Watch for a few more cycles.");
}

static struct phrase cycling(const struct evidence *evidence)
{
	double hidden = growth_hidden_bytes_per_s(&evidence->process->balance_history);
	struct phrase cycle =
		phrase_of("the heap rises and falls, and uses %s of its free space by turns",
			  units_bytes(evidence->reused_bytes).text);

	if (hidden < 1)
		return phrase_of("Nothing keeps growing: %s.", cycle.text);
	return phrase_of("No growth shows: %s. A leak of less than about %s/s could lie beneath "
			 "that; a longer watch or a shorter --interval would show it.",
			 cycle.text, units_bytes((int64_t)MIN(hidden, 1e18)).text);
}

/* It answers why RSS is large when nothing is wrong. */
static struct phrase bulk(const struct evidence *evidence)
{
	const struct sites *sites = evidence->process->sites;
	int64_t bytes = evidence_part_bytes(evidence, PART_LIVE);
	const struct interpreter_traits *interpreter = interpreter_of(evidence->process, NULL);
	const struct site *most = NULL;

	if (evidence_part_bytes(evidence, PART_RUNTIME) > bytes ||
	    (evidence_part_bytes(evidence, PART_SHARED) > bytes &&
	     runtime_shared_heap(evidence->process->ledger)))
		return runtime_describe_bulk(evidence);
	if (!evidence_is_large(evidence, bytes))
		return phrase_of("%s", "");
	for (guint i = 0; sites && !most && i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		if (site->frames->len && site->kind != SITE_MMAP &&
		    site->resident_bytes > bytes / 2)
			most = site;
	}
	return phrase_of(" %s is %s%s%s.%s%s", phrase_share(evidence, bytes).text,
			 words_native_use(evidence->process, most).text,
			 most ? ", mostly from " : "", most ? phrase_site(most).text : "",
			 words_largest_content(evidence->process, CONTENT_MALLOC, bytes).text,
			 interpreter && interpreter->keeps ? interpreter->keeps : "");
}

struct verdict verdict_of_steady(const struct evidence *evidence)
{
	const struct reading *now = &evidence->process->now;
	const struct series *heap = &evidence->process->balance_history;
	struct swing all = series_swing(heap, series_span_s(heap));
	const struct side_effects *effects = &evidence->process->side_effects;
	struct growth tmpfs = evidence_growth(&effects->tmpfs, MIN_GROWTH_BYTES, 0);
	struct verdict creeping = creep(evidence);
	struct phrase finding;

	if (creeping.finding[0])
		text_copy(creeping.finding, sizeof(creeping.finding),
			  phrase_of("%s%s", creeping.finding, bulk(evidence).text).text, -1);
	if (creeping.finding[0] && creeping.kind != VERDICT_STEADY && !creeping.clears_heap)
		return creeping;
	if (evidence_is_large(evidence, all.rebound_bytes)) {
		unsigned teeth = growth_count_teeth(heap, all.rebound_bytes / 2);
		struct swing lately = series_swing(heap, series_span_s(heap) / 4);

		if (teeth &&
		    (teeth < GROWTH_TEETH_NEEDED ||
		     hoarder(evidence->process->sites, series_span_s(heap))) &&
		    lately.high - lately.low > all.rebound_bytes / 8) {
			struct verdict doubt = verdict_of_teeth(evidence, teeth);

			if (doubt.kind != VERDICT_STEADY || !creeping.finding[0])
				return doubt;
		}
	}
	if (creeping.finding[0])
		return creeping;
	if (evidence_is_large(evidence, evidence->reused_bytes))
		finding = cycling(evidence);
	else if (runtime_may_hold_garbage(evidence))
		finding =
			phrase_of("Nothing keeps growing, but how much of the %s of RSS is garbage "
				  "is not known.%s",
				  units_bytes(now->rss_bytes).text, bulk(evidence).text);
	else
		finding = phrase_of("Nothing keeps growing, and no large part of the %s of RSS "
				    "lies idle.%s",
				    units_bytes(now->rss_bytes).text, bulk(evidence).text);
	if (tmpfs.bytes)
		finding = phrase_of("Nothing that is surely its own keeps growing. But while it "
				    "wrote, files on tmpfs %s: above all %s.",
				    phrase_grew(tmpfs, FIGURE_ABSENT).text, effects->tmpfs_place);
	if (!figure_known(now->open_file_bytes) || !figure_known(now->socket_bytes))
		finding = phrase_of("%s Its %s were not measured.", finding.text,
				    figure_known(now->open_file_bytes) ? "socket buffers"
				    : figure_known(now->socket_bytes)  ? "open files"
								       : "open files and sockets");
	return verdict_of(VERDICT_STEADY, finding, "");
}
