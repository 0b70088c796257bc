/* Passes made-up readings through the analysis, as the collector would. */
#ifndef ACCOUNTD_TESTS_REPLAY_H
#define ACCOUNTD_TESTS_REPLAY_H

#include "analysis/derive.h"
#include "growth/shapes.h"
#include "model/source.h"

struct replay {
	struct process *process;
	struct derive derive;
	void *rules;
	unsigned seed;
};

static inline struct replay replay_begin(unsigned seed)
{
	const struct settings settings = SETTINGS_DEFAULT;
	struct process *process = process_new(1, ROLE_NAMED);
	struct pool pool = { .name = "empty" };

	process->source = SOURCE_SHIM;
	process->plan = (struct plan){ .attention = ATTENTION_PRINCIPAL, .balance = SOURCE_SHIM };
	g_array_append_val(process->pools, pool);
	return (struct replay){ .process = process,
				.rules = analysis_verdict.open(process, &settings),
				.seed = seed };
}

static inline void replay_read(struct replay *replay, double time_s, double bytes)
{
	struct reading *now = &replay->process->now;

	now->time_s = time_s;
	now->balance_bytes = now->rss_bytes = (figure)bytes;
	derive_reading(&replay->derive, replay->process);
	analysis_verdict.read(replay->rules, replay->process);
}

static inline void replay_end(struct replay *replay)
{
	analysis_verdict.close(replay->rules);
	process_unref(replay->process);
}

#endif
