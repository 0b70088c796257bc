/* A runtime's own heap that grows or is far larger than its contents, and a JVM's other parts. */
#include "analysis/rules.h"
#include "analysis/runtime_upkeep.h"
#include "analysis/runtime_words.h"

/* Survivors may rise by less than this as a healthy heap's garbage is promoted. */
enum { SURVIVING_RISE_BYTES = 8 * MIB };

static const char UNCOLLECTED[] =
	" No collection was seen meanwhile, so that may be garbage or not.";

static const struct managed_heap {
	const char *region, *name;
	enum finding_bound bound;
	const char *limit; /* the setting that bounds it, or NULL */
	double idle_share; /* with less than this in use, it is far larger than its contents */
	const char *idle_is, *on_growth, *on_idle;
	const char *if_uncollected; /* why a rise may be garbage */
	const char *collects_idle;  /* what collects it while the program idles, if known */
} managed_heaps[] = {
	{ LEDGER_JAVA_HEAP, "The Java heap", BOUND_EXISTS, "-Xmx", 0.25,
	  "The JVM keeps the rest for later.",
	  "Run 'jcmd PID GC.class_histogram' twice, some minutes apart: it pauses the JVM for a "
	  "full collection, and shows which objects pile up, if any. No allocator setting helps.",
	  "Lower -Xms and -Xmx, and leave out -XX:+AlwaysPreTouch. With G1, "
	  "-XX:G1PeriodicGCInterval=60000 gives back what lies idle above -Xms.",
	  UNCOLLECTED, " With G1, -XX:G1PeriodicGCInterval=60000 collects it." },
	{ LEDGER_PYTHON_HEAP, "The Python heap", BOUND_NONE, NULL, 0.5,
	  "The rest is free, but pinned: pymalloc gives an arena back only when every object in it "
	  "is gone.",
	  "Find what keeps those objects, often a dict, a list or a cache with no limit. "
	  "Under 'PYTHONMALLOC=malloc accountd run', the call sites show the lines that make them; "
	  "gc.get_referrers() shows who holds them.",
	  "Do the work that makes many objects in a child process, or in smaller batches, or build "
	  "what is kept anew afterwards. malloc_trim() and gc.collect() do not help.",
	  "", "" },
	{ LEDGER_GO_HEAP, "The Go heap", BOUND_UNKNOWN, NULL, 0.25,
	  "The runtime gives the rest back only slowly.",
	  "A heap profile (go tool pprof, with net/http/pprof) shows which objects pile up, and a "
	  "goroutine profile whether their stacks do. GOMEMLIMIT helps only against garbage.",
	  "Set GOMEMLIMIT or a lower GOGC, or call debug.FreeOSMemory() after a burst.",
	  " No collection was seen to free any, so it may be garbage: Go lets its heap double "
	  "between two.",
	  "" },
	{ LEDGER_V8_HEAP, "The JavaScript heap", BOUND_EXISTS, "--max-old-space-size", 0.25,
	  "V8 keeps the rest for later.",
	  "If it does not level off, compare two heap snapshots (node "
	  "--heapsnapshot-signal=SIGUSR2). No allocator setting helps.",
	  "Lower --max-semi-space-size or --max-old-space-size.", UNCOLLECTED, "" },
};

static const struct ledger_region *region_of(const struct ledger *ledger,
					     const struct managed_heap *heap)
{
	const struct ledger_region *region = ledger_find_region(ledger, heap->region);

	return region || !g_str_equal(heap->region, LEDGER_JAVA_HEAP) ? region
								      : runtime_shared_heap(ledger);
}

static int64_t resident_bytes(const struct ledger_region *region)
{
	return region->bytes - figure_or_zero(region->lazy_free_bytes);
}

/* The runtime's growth, if this region has most of it, as two ledgers suffice to show that. */
static struct growth growth_of(const struct evidence *evidence, const struct ledger_region *region,
			       bool is_heap)
{
	struct growth growth = evidence->parts[PART_RUNTIME];

	if (figure_known(region->growth_bytes_per_s)
		    ? (double)region->growth_bytes_per_s < growth.bytes_per_s / 4
		    : !is_heap)
		return (struct growth){ .state = GROWTH_NONE };
	if (figure_known(region->growth_bytes_per_s))
		growth.bytes_per_s = MIN(growth.bytes_per_s, (double)region->growth_bytes_per_s);
	growth.bytes = (int64_t)MIN(growth.bytes_per_s * growth.span_s,
				    (double)MIN(growth.bytes, region->bytes));
	return growth;
}

static bool is_mostly_stacks(const struct ledger_region *region)
{
	return figure_known(region->used_bytes) && region->stack_bytes >= MIN_GROWTH_BYTES &&
	       region->stack_bytes > region->used_bytes;
}

static struct phrase use_of(const struct ledger_region *region)
{
	if (region->kind == LEDGER_SHARED)
		return phrase_of(", though a ZGC with no generations has each page counted thrice");
	if (is_mostly_stacks(region))
		return phrase_of(", with %s in goroutines' stacks and %s in objects",
				 units_bytes(region->stack_bytes).text,
				 units_bytes(region->used_bytes).text);
	return figure_known(region->used_bytes)
		       ? phrase_of(", with %s in use", units_bytes(region->used_bytes).text)
		       : phrase_of("%s", "");
}

/* Whether the container would be full before the heap is. */
static bool outgrows_cgroup(const struct process *process, const struct ledger_region *region)
{
	return figure_known(region->limit_bytes) && figure_known(process->now.cgroup_limit_bytes) &&
	       region->limit_bytes - region->bytes + figure_or_zero(process->now.rss_anon_bytes) >
		       process->now.cgroup_limit_bytes;
}

static struct phrase bound_of(const struct process *process, const struct managed_heap *heap,
			      const struct ledger_region *region)
{
	if (!heap->limit)
		return phrase_of("%s", "");
	if (!figure_known(region->limit_bytes))
		return phrase_of(" It is bounded by %s.", heap->limit);
	return phrase_of(" It is bounded by %s, at %s%s.", heap->limit,
			 units_bytes(region->limit_bytes).text,
			 outgrows_cgroup(process, region)
				 ? ", but the cgroup's limit comes first, so lower that setting"
				 : "");
}

/*
 * What outlives collections can pile up in pages that are resident already, so only ledgers show
 * it. A short rise says little once the ledger is older than that.
 */
static bool piles_up(const struct process *process, const struct ledger_region *region)
{
	double span_s = region->surviving_growth_span_s;

	return region->surviving_growth_bytes_per_s > 0 && region->surviving_bytes >= LARGE_BYTES &&
	       process_ledger_age_s(process) < span_s &&
	       (span_s >= LASTING_S ||
		(double)region->surviving_growth_bytes_per_s * span_s >= SURVIVING_RISE_BYTES);
}

/* What a heap's growth is made of. A collector spreads garbage too over the room it is given. */
static enum verdict_kind judge_growth(const struct process *process,
				      const struct managed_heap *heap,
				      const struct ledger_region *region, struct growth growth,
				      struct phrase *reason)
{
	static const char MAY_BE_GARBAGE[] = "Some of that may await a full collection.";
	struct units_text surviving = units_bytes(region->surviving_bytes);
	int64_t rise = region->surviving_rise_bytes;

	*reason = phrase_of("%s", "");
	if (piles_up(process, region)) {
		*reason = phrase_of(" What has outlived a collection is %s, and grows by %s/s. %s",
				    surviving.text,
				    units_bytes(region->surviving_growth_bytes_per_s).text,
				    MAY_BE_GARBAGE);
		return VERDICT_NON_HEAP_GROWTH;
	}
	if (!region->was_collected && figure_known(region->used_bytes) && !is_mostly_stacks(region))
		*reason = phrase_of("%s", heap->if_uncollected);
	if (!figure_known(region->used_bytes) && !figure_known(region->surviving_bytes))
		*reason = phrase_of(" How much of that is garbage is not known.");
	if (!figure_known(region->surviving_bytes))
		return VERDICT_NON_HEAP_GROWTH;
	if (!region->was_collected)
		return VERDICT_UNKNOWN;
	if (rise >= MIN(SURVIVING_RISE_BYTES, growth.bytes / 2)) {
		*reason = phrase_of(" What has outlived a collection rose by %s, to %s. %s",
				    units_bytes(rise).text, surviving.text, MAY_BE_GARBAGE);
		return rise >= growth.bytes / 2 ? VERDICT_NON_HEAP_GROWTH : VERDICT_UNKNOWN;
	}
	*reason = phrase_of(" That is mostly room for new objects: %s has outlived a collection.",
			    surviving.text);
	return VERDICT_STEADY;
}

static bool add_growth(const struct evidence *evidence, const struct managed_heap *heap,
		       const struct ledger_region *region, GArray *findings)
{
	const struct process *process = evidence->process;
	struct growth growth = growth_of(evidence, region, true);
	struct phrase reason,
		what = phrase_of("%s resident", phrase_grew(growth, resident_bytes(region)).text);
	const char *remedy = heap->on_growth;
	struct finding finding;

	if (!growth.bytes && !piles_up(process, region))
		return false;
	if (!growth.bytes) {
		growth.bytes_per_s = (double)region->surviving_growth_bytes_per_s;
		what = phrase_of("holds %s", units_bytes(resident_bytes(region)).text);
	}
	finding = finding_of_growth(FINDING_RUNTIME_HEAP,
				    judge_growth(process, heap, region, growth, &reason),
				    resident_bytes(region), growth);
	finding.bound = heap->bound;
	if (finding.verdict == VERDICT_STEADY)
		remedy = "";
	if (is_mostly_stacks(region))
		remedy = "A goroutine profile (/debug/pprof/goroutine?debug=1) shows where they "
			 "wait. Let each one end, as by a timeout or a cancelled context.";
	if (outgrows_cgroup(process, region))
		finding.verdict = VERDICT_NON_HEAP_GROWTH;
	findings_add(findings, finding, remedy, "%s %s%s.%s%s%s%s", heap->name, what.text,
		     use_of(region).text, phrase_age(process, growth, region->bytes).text,
		     reason.text, bound_of(process, heap, region).text,
		     words_grown_content(process, heap->region, growth).text);
	return finding.verdict == VERDICT_NON_HEAP_GROWTH;
}

static void add_idle(const struct evidence *evidence, const struct managed_heap *heap,
		     const struct ledger_region *region, GArray *findings)
{
	int64_t bytes = resident_bytes(region);
	struct finding finding = finding_of_size(FINDING_RUNTIME_HEAP, VERDICT_RETENTION, 0);

	if (!evidence->is_current || !figure_known(region->used_bytes) ||
	    !figure_known(region->peak_used_bytes) ||
	    (double)(region->peak_used_bytes + region->stack_bytes) >
		    heap->idle_share * (double)bytes)
		return;
	finding.bytes = bytes - region->peak_used_bytes - region->stack_bytes;
	finding.bound = BOUND_EXISTS;
	if (evidence_is_large(evidence, finding.bytes))
		findings_add(
			findings, finding, heap->on_idle,
			"%s holds %s, but only %s of it is in use.%s %s", heap->name,
			phrase_share(evidence, bytes).text,
			units_bytes(region->used_bytes + region->stack_bytes).text,
			words_largest_content(evidence->process, heap->region, region->used_bytes)
				.text,
			heap->idle_is);
}

/* Both grow while a JVM warms up. Only class data has no end, and then it grows by far more. */
static void add_jvm_part(const struct evidence *evidence, const char *name, GArray *findings)
{
	enum { WARM_UP_BYTES = 128 * MIB };
	const struct ledger_region *region = ledger_find_region(evidence->process->ledger, name);
	struct growth growth = region ? growth_of(evidence, region, false) : (struct growth){ 0 };
	struct finding finding;

	if (!growth.bytes)
		return;
	finding = finding_of_growth(FINDING_RUNTIME_HEAP, VERDICT_STEADY, region->bytes, growth);
	finding.bound = figure_known(region->limit_bytes) ? BOUND_EXISTS : BOUND_UNKNOWN;
	if (finding.bound == BOUND_EXISTS) {
		findings_add(findings, finding, "",
			     "The JVM's code cache %s, as methods are compiled. It is bounded by "
			     "-XX:ReservedCodeCacheSize, at %s.",
			     phrase_grew(growth, region->bytes).text,
			     units_bytes(region->limit_bytes).text);
		return;
	}
	finding.verdict =
		region->bytes >= WARM_UP_BYTES ? VERDICT_NON_HEAP_GROWTH : VERDICT_UNKNOWN;
	findings_add(findings, finding, REMEDY_FOR_CLASSES " Only -XX:MaxMetaspaceSize limits it.",
		     "The JVM's class data (Metaspace) %s.",
		     phrase_grew(growth, region->bytes).text);
}

void rule_runtime(const struct evidence *evidence, GArray *findings)
{
	if (!evidence->census)
		return;
	for (const struct managed_heap *heap = managed_heaps;
	     heap < managed_heaps + G_N_ELEMENTS(managed_heaps); heap++) {
		const struct ledger_region *region = region_of(evidence->process->ledger, heap);

		if (region && !add_growth(evidence, heap, region, findings))
			add_idle(evidence, heap, region, findings);
	}
	add_jvm_part(evidence, LEDGER_CLASS_DATA, findings);
	add_jvm_part(evidence, LEDGER_CODE_CACHE, findings);
}

/* A busy program fills any heap with garbage, so its use does not show that less would do. */
static struct phrase spare_room(const struct managed_heap *heap, const struct ledger_region *region)
{
	if (!region->was_collected && figure_known(region->used_bytes) && heap->if_uncollected[0])
		return phrase_of(
			" No collection was seen lately, so what is in use may be garbage.%s",
			heap->collects_idle);
	if (!region->was_collected || !figure_known(region->surviving_bytes) ||
	    region->surviving_bytes > region->bytes / 10)
		return phrase_of("%s", "");
	return phrase_of(" Only %s has outlived a collection: a smaller heap would trade the rest "
			 "for more collections. %s",
			 units_bytes(region->surviving_bytes).text, heap->on_idle);
}

struct phrase runtime_describe_climb(const struct evidence *evidence)
{
	for (const struct managed_heap *heap = managed_heaps;
	     evidence->census && heap < managed_heaps + G_N_ELEMENTS(managed_heaps); heap++) {
		const struct ledger_region *region = region_of(evidence->process->ledger, heap);

		if (!region || region->surviving_climb_bytes < MIN_GROWTH_BYTES)
			continue;

		struct growth growth = { .bytes_per_s = (double)figure_or_zero(
						 region->surviving_growth_bytes_per_s) };

		return phrase_of(
			"%s keeps more after each collection: %s more over the last few, to "
			"%s.%s It may be a warm-up, garbage that awaits a full collection, or "
			"the start of a leak.",
			heap->name, units_bytes(region->surviving_climb_bytes).text,
			units_bytes(region->surviving_bytes).text,
			phrase_age(evidence->process, growth, region->surviving_bytes).text);
	}
	return phrase_of("%s", "");
}

bool runtime_may_hold_garbage(const struct evidence *evidence)
{
	for (const struct managed_heap *heap = managed_heaps;
	     evidence->census && heap < managed_heaps + G_N_ELEMENTS(managed_heaps); heap++) {
		const struct ledger_region *region = region_of(evidence->process->ledger, heap);

		if (region && heap->if_uncollected[0] && !region->was_collected &&
		    evidence_is_large(evidence, figure_known(region->used_bytes)
							? region->used_bytes
							: region->bytes))
			return true;
	}
	return false;
}

struct phrase runtime_describe_bulk(const struct evidence *evidence)
{
	for (const struct managed_heap *heap = managed_heaps;
	     heap < managed_heaps + G_N_ELEMENTS(managed_heaps); heap++) {
		const struct ledger_region *region = region_of(evidence->process->ledger, heap);

		if (region && evidence_is_large(evidence, region->bytes))
			return phrase_of(" %s holds %s%s.%s%s", heap->name,
					 phrase_share(evidence, region->bytes).text,
					 use_of(region).text, spare_room(heap, region).text,
					 words_largest_content(evidence->process, heap->region,
							       region->bytes)
						 .text);
	}
	return phrase_of("%s", "");
}
