/* phrases: the pieces of sentences that several rules need. Each is returned by value. */
#ifndef ACCOUNTD_ANALYSIS_PHRASES_H
#define ACCOUNTD_ANALYSIS_PHRASES_H

#include "analysis/evidence.h"
#include "base/units.h"

struct phrase {
	char text[FINDING_TEXT_BYTES];
};

G_GNUC_PRINTF(1, 2) struct phrase phrase_of(const char *format, ...);

/* "grew by 20 MiB in 10 s (2 MiB/s), to 64 MiB" */
struct phrase phrase_grew(struct growth growth, figure to_bytes);

/* "64 MiB (80% of RSS)" */
struct phrase phrase_share(const struct evidence *evidence, int64_t bytes);

/* Whether growth at this rate has left a figure of that age far behind. */
bool look_is_outdated(double age_s, double bytes_per_s, int64_t bytes);

/* A sentence, after a space, if that is so of the ledger; or empty. */
struct phrase phrase_age(const struct process *process, struct growth growth, int64_t bytes);

/* "1 mapping", "2,000 mappings" */
struct phrase phrase_count(int64_t count, const char *noun);

/* "parse (request.c:41)" */
struct phrase phrase_site(const struct site *site);

/* Whether it names no more than an interpreter's or a virtual machine's own code. */
bool site_is_runtimes(const struct site *site);

/* Whether phrase_site() has no more than an offset in a file to give. */
bool site_is_nameless(const struct site *site);

/* The call that phrase_site() gives after "under", or NULL. */
const struct frame *site_outer_call(const struct site *site);

/* "2,000 mappings of '/data/index' (300 of them new)" */
struct phrase phrase_region(const struct ledger_region *region);

/* What an anonymous region seems to be for, and what to do if so. Both are "" if nothing tells. */
struct hint {
	const char *sentence; /* with a space before it */
	const char *remedy;
};

struct hint hint_of_region(const struct process *process, const struct ledger_region *region);

/* The site, with the bytes of all others that phrase_site() names alike and that behave alike. */
struct site site_with_namesakes(const struct sites *sites, const struct site *site);

/*
 * A sentence that says how to get what is wanted, such as "To see which code allocates it", from
 * the shim. It is empty if the shim sees the heap already, or no way is known to make it.
 */
struct phrase phrase_shim_advice(const struct process *process, const char *wanted);

/* For a process of which advice_offers_injection() is true. */
struct phrase phrase_injection_advice(const struct process *process);

#endif
