/* sites: the call sites of a process's sampled blocks at one moment. Immutable once shared. */
#ifndef ACCOUNTD_SITES_H
#define ACCOUNTD_SITES_H

#include <glib.h>

#include "model/figure.h"

/* The strings belong to the struct sites. One that is not known is NULL. */
struct frame {
	const char *function;
	const char *file;
	const char *module;
	const char *build_id;
	uint64_t offset;
	int line;     /* 0 if not known */
	bool inlined; /* into the frame after it */
	bool wrapper; /* an allocation helper, such as zmalloc, which titles skip */
};

enum site_kind { SITE_SAMPLED, SITE_INHERITED, SITE_GIANT, SITE_FAILED };

struct site {
	enum site_kind kind;
	uint32_t stack_id;
	int64_t live_bytes;
	int64_t live_blocks;
	int64_t error_bytes; /* one standard error of live_bytes; 0 when exact */
	figure growth_bytes;
	figure allocated_bytes;
	double age_s;	/* mean age of the live bytes */
	GArray *frames; /* struct frame, innermost first */
};

struct sites {
	double time_s;
	int64_t sample_bytes;
	int64_t lost_samples;
	GArray *list; /* struct site, largest live_bytes first */
	GStringChunk *strings;
};

struct sites *sites_new(void);
struct sites *sites_ref(struct sites *sites);
void sites_unref(struct sites *sites); /* NULL is fine */

/* The array of the summary's "sites" field. */
json_t *sites_to_json(const struct sites *sites);

#endif
