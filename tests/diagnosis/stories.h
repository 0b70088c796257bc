/* Made-up histories that would take real programs an hour, played to the verdict's rules. */
#ifndef ACCOUNTD_TESTS_STORIES_H
#define ACCOUNTD_TESTS_STORIES_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <math.h>
#include <string.h>

#include "model/source.h"

static const double MIB = 1 << 20;

/* In MiB. */
struct rows {
	double live, rounding, pinned, retained, mapped, shared, own, file;
};

struct story {
	struct rows (*at)(double time_s);
	double length_s;
	double census_every_s; /* 0 for a process on the host, which gets none */
	bool no_balance;
};

struct outcome {
	enum verdict_kind last;
	struct verdict said;	       /* at the end */
	bool denies_growth;	       /* in its last sentence */
	double first_s[VERDICT_COUNT]; /* when each was first given; 0 for never */
	double last_s[VERDICT_COUNT];
};

static const char *allocator = "glibc";
static void (*amend)(struct process *process); /* each reading, if not NULL */

static inline struct ledger *ledger_of(struct rows rows, double time_s, figure rss_bytes)
{
	struct ledger *ledger = ledger_new();

	ledger->time_s = time_s;
	ledger->source = "census";
	ledger->allocator = allocator;
	ledger->rss_bytes = rss_bytes;
	ledger->live_bytes = (figure)(rows.live * MIB);
	ledger->untouched_bytes = 0;
	ledger->pinned_bytes = (figure)(rows.pinned * MIB);
	ledger->slack_bytes = (figure)((rows.pinned + rows.rounding) * MIB);
	ledger->retained_bytes = (figure)(rows.retained * MIB);
	ledger->other_anon_bytes = (figure)(rows.mapped * MIB);
	ledger->shmem_bytes = (figure)(rows.shared * MIB);
	ledger->own_bytes = (figure)(rows.own * MIB);
	ledger->file_bytes = (figure)(rows.file * MIB);
	return ledger;
}

static inline void take_reading(struct process *process, const struct story *story, double time_s)
{
	struct rows rows = story->at(time_s);
	double anon = rows.live + rows.rounding + rows.pinned + rows.retained + rows.mapped;
	struct reading *now = &process->now;

	now->time_s = time_s;
	now->balance_bytes = story->no_balance ? FIGURE_ABSENT : (figure)(rows.live * MIB);
	now->rss_anon_bytes = (figure)((anon + rows.own) * MIB);
	now->rss_shmem_bytes = (figure)(rows.shared * MIB);
	now->rss_bytes = now->rss_anon_bytes + now->rss_shmem_bytes + (figure)(rows.file * MIB);
	series_add(&process->balance_history, time_s, now->balance_bytes);
	series_add(&process->rss_history, time_s, now->rss_bytes);
	if (story->census_every_s > 0 &&
	    (!process->ledger || time_s >= process->ledger->time_s + story->census_every_s)) {
		ledger_free(process->ledger);
		process->ledger = ledger_of(rows, time_s, now->rss_bytes);
	}
}

static inline struct outcome play(struct story story)
{
	const struct settings settings = SETTINGS_DEFAULT;
	struct process *process = process_new(1, story.census_every_s > 0 ? ROLE_NAMED : ROLE_HOST);
	void *judge;
	struct outcome outcome = { 0 };

	process->source = story.no_balance ? SOURCE_PROC : SOURCE_SHIM;
	process->plan = (struct plan){ .attention = story.census_every_s > 0 ? ATTENTION_PRINCIPAL
									     : ATTENTION_GLANCE,
				       .balance = process->source,
				       .ledger = process->source };
	judge = analysis_verdict.open(process, &settings);
	for (int tick = 1; tick <= story.length_s * 10; tick++) {
		take_reading(process, &story, tick / 10.0);
		if (amend)
			amend(process);
		analysis_verdict.read(judge, process);
		outcome.last = process->verdict.kind;
		outcome.said = process->verdict;
		outcome.last_s[outcome.last] = tick / 10.0;
		if (outcome.first_s[outcome.last] == 0)
			outcome.first_s[outcome.last] = tick / 10.0;
		assert_true(g_str_has_suffix(process->verdict.finding, "."));
	}
	outcome.denies_growth = g_str_has_prefix(process->verdict.finding, "Nothing keeps growing");
	analysis_verdict.close(judge);
	process_unref(process);
	return outcome;
}

/* The story ends in this verdict, and never had another but unknown and steady. */
static inline double expect(struct story story, enum verdict_kind kind)
{
	struct outcome outcome = play(story);

	assert_string_equal(verdict_names[outcome.last], verdict_names[kind]);
	for (enum verdict_kind other = VERDICT_HEAP_GROWTH; other < VERDICT_COUNT; other++) {
		if (other != kind && outcome.first_s[other] > 0)
			fail_msg("%s at %.1f s", verdict_names[other], outcome.first_s[other]);
	}
	return outcome.first_s[kind];
}

#define ROWS(name, ...)                                                                            \
	static inline struct rows name(double t)                                                   \
	{                                                                                          \
		(void)t;                                                                           \
		return (struct rows){ __VA_ARGS__ };                                               \
	}

static inline struct outcome play_amended(struct story story, void (*how)(struct process *))
{
	amend = how;

	struct outcome outcome = play(story);

	amend = NULL;
	return outcome;
}

static inline struct site *add_site(struct process *process, const char *name, double live,
				    double gain)
{
	struct site *site = sites_add(process->sites, SITE_SAMPLED);

	sites_add_frame(process->sites, site, &(struct frame){ .function = name, .module = "m" });
	site->live_bytes = site->allocated_bytes = (int64_t)(live * MIB);
	site->live_blocks = 1000;
	site->growth_bytes = (int64_t)(gain * MIB);
	site->error_bytes = (int64_t)(sqrt(live / 2) * MIB);
	site->age_s = process->now.time_s / 2;
	return site;
}

static inline void begin_sites(struct process *process, double span_s)
{
	sites_unref(process->sites);
	process->sites = sites_new();
	process->sites->time_s = process->now.time_s;
	process->sites->growth_span_s = span_s;
	process->sites->sample_bytes = 512 * 1024;
}

static inline void with_a_table(struct process *process)
{
	begin_sites(process, process->now.time_s);
	add_site(process, "table", 150, 150)->age_s = process->now.time_s - 1;
	add_site(process, "culprit", 4, 4);
}

ROWS(leak, .live = 10 + t, .own = t / 16)
ROWS(tiny_blocks, .live = 1 + t / 4, .rounding = 1 + 7 * t)
ROWS(slow_leak, .live = 1000 + t / 50 + 20 * fmod(t, 3))
ROWS(young_leak, .live = 2000 + t)
ROWS(leak_of_weeks, .live = 10000 + t / 80) /* 1 GiB a day */
ROWS(young_mmap_leak, .live = 2000, .mapped = t)
ROWS(stairs, .live = 50 + 5 * floor(t / 30))
ROWS(leak_after_spike, .live = t < 1 ? 500 : 10 + t)
ROWS(mmap_leak, .live = 100 + t / 4, .mapped = 5 * t)
ROWS(late_mmap_leak, .live = 10000, .mapped = 5 * fmax(0, t - 350))
ROWS(shared_leak, .live = 10, .shared = 5 * t)
ROWS(retaining, .live = 100, .retained = 5 * t)
ROWS(splintering, .live = 100 + t / 4, .pinned = 5 * t)
ROWS(warm_up, .live = 50 * fmin(t, 10))
ROWS(one_step, .live = t < 10 ? 10 : 500)
ROWS(pool, .live = 10 + 100 * fmod(t, 1.5), .retained = 150 - 100 * fmod(t, 1.5))
ROWS(leaky_pool, .live = t / 2 + 20 * fmod(t, 3), .retained = 60 - 20 * fmod(t, 3))
ROWS(slow_pool, .live = 1000 + 5 * fmod(t, 20), .retained = 100 - 5 * fmod(t, 20))
ROWS(tall_teeth, .live = t / 2 + 12 * fmod(t, 5), .retained = 60 - 12 * fmod(t, 5))
ROWS(fast_teeth, .live = t / 50 + 50 * fmod(t, 1.37), .retained = 70 - 50 * fmod(t, 1.37))
ROWS(drifting, .live = 50, .rounding = t / 25, .retained = t / 16, .mapped = t / 25)
ROWS(our_growth, .live = 10, .own = 5 * t)
ROWS(file_growth, .live = 10, .file = 5 * t)
ROWS(emptied, .live = t < 5 ? 1000 : 100, .retained = t < 5 ? 0 : 900)
ROWS(built_and_freed, .live = t < 6 ? 20 * t : 0, .retained = t < 6 ? 0 : 120)
ROWS(little_built_and_freed, .live = t < 6 ? 2 * t : 0, .retained = t < 6 ? 0 : 12)
ROWS(with_metadata, .live = 25 * fmin(t, 12), .mapped = fmin(t, 12))
ROWS(mmap_leak_after_fill, .live = t < 0.5 ? 0 : 1000, .mapped = t)
ROWS(creep_beside_heap, .live = 50, .mapped = t / 10)
ROWS(small_share, .live = 1000, .retained = 100)
ROWS(quick_creep, .live = 200, .mapped = t / 12)
ROWS(creep_beside_files, .live = 20, .mapped = t / 12, .file = 100)
ROWS(slow_creep, .live = 200, .mapped = t / 100)
ROWS(lumps, .live = 30 + 3 * floor(t / 10))
ROWS(native_leak, .live = 15 + 2.9 * t)
ROWS(leak_after_fill, .live = t < 1 ? 0 : 150 + t / 5)
ROWS(few_bytes, .live = 1, .retained = 10)

#endif
