/* settings: what the user asked of the collector. Fixed once the collector is open. */
#ifndef ACCOUNTD_MODEL_SETTINGS_H
#define ACCOUNTD_MODEL_SETTINGS_H

#include <glib.h>

#include "model/figure.h"

enum audit_mode { AUDIT_MODE_AUTO, AUDIT_MODE_OFF, AUDIT_MODE_ALWAYS };

#define OVERHEAD_DEFAULT (-1.0) /* each kind of probing has its own default */

struct settings {
	double interval_s;
	double duration_s; /* 0: until the targets end */
	enum audit_mode audit;
	double max_overhead; /* a fraction; INFINITY for none; or OVERHEAD_DEFAULT */
	bool trace_oom;
	bool sites_at_kill; /* name call sites only for a process that the OOM killer ended */
	GPtrArray *pools;   /* "NAME=COMMAND", or NULL */

	/* For a launched shim. An absent one keeps the shim's default. */
	const char *mode; /* "exact", "light" or NULL */
	figure sample_bytes;
	figure min_size_bytes;
	figure giant_bytes;

	/* Outputs; NULL where not asked for. */
	const char *summary_path;
	const char *jsonl_path;
	const char *record_path;
	const char *html_path;
	const char *svg_path;
	int64_t whole_stacks; /* of how many call sites every frame is printed */
	bool overwrite;	      /* a recording may replace a file */
	bool no_cmdline;      /* titles are not read, so no output can hold one */
	bool quiet;	      /* no live view and no closing summary */
};

/* Whether some output file holds the call sites. */
static inline bool settings_store_sites(const struct settings *settings)
{
	return settings->summary_path || settings->record_path || settings->html_path ||
	       settings->svg_path;
}

#define SETTINGS_DEFAULT                                                                           \
	{                                                                                          \
		.interval_s = 0.1, .max_overhead = OVERHEAD_DEFAULT,                               \
		.sample_bytes = FIGURE_ABSENT, .min_size_bytes = FIGURE_ABSENT,                    \
		.giant_bytes = FIGURE_ABSENT                                                       \
	}

#endif
