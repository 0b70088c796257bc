/*
 * rules: each looks at the evidence for one kind of memory, and adds a finding for each thing of
 * that kind that is large or growing. For the loop's thread.
 *
 * To add one, write it in a file of its own, declare it here, and list it in verdict.c. A rule
 * keeps no state and need not care about order, which findings_sort() decides. It may read the
 * findings of the rules that are listed before it.
 */
#ifndef ACCOUNTD_ANALYSIS_RULES_H
#define ACCOUNTD_ANALYSIS_RULES_H

#include "analysis/phrases.h"

typedef void rule(const struct evidence *evidence, GArray *findings);

rule rule_heap;
rule rule_idle; /* retention, fragmentation, thread caches, huge pages and lazily freed pages */
rule rule_runtime;
rule rule_stacks, rule_files, rule_shared, rule_mmap;
rule rule_swap, rule_page_tables, rule_open_files, rule_sockets;
rule rule_kernel_objects, rule_closed_files, rule_copy_on_write;
rule rule_spike, rule_oom_kill;
rule rule_rss, rule_unexplained;

/* Sentences on survivors that rise at each collection, too few times yet for a trend; or empty. */
struct phrase runtime_describe_climb(const struct evidence *evidence);

/* Whether much of RSS is a collected heap of which no collection was seen. */
bool runtime_may_hold_garbage(const struct evidence *evidence);

/* For a steady verdict: a sentence, after a space, on a large managed heap; or empty. */
struct phrase runtime_describe_bulk(const struct evidence *evidence);

/*
 * " The call site that maps it is new_task (task.c:6), which holds 20 MiB.", or nothing. A site is
 * named only if it explains a real part of the finding, as far as its calls were seen.
 */
struct phrase blame_mapping(const struct evidence *evidence, enum mapped_as mapped_as,
			    const struct finding *finding);

/* An allocator may keep its records outside its heap, where they grow in step with it. */
bool mapped_growth_is_metadata(const struct evidence *evidence);

/* Whether a site has gone on gaining blocks in the last span_s, and frees none. */
bool site_hoards(const struct sites *sites, const struct site *site, double span_s);

/* The site that accounts for most of this growth and frees nothing; or NULL. */
const struct site *hoarder_behind(const struct sites *sites, struct growth growth);

#endif
