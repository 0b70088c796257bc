/* Memory that is mapped outside any allocator: stacks, files, shared and anonymous mappings. */
#include "allocators/backend.h"
#include "analysis/interpreters.h"
#include "analysis/rules.h"
#include "analysis/runtime_upkeep.h"

/* So many more mappings are a leak even if little of each is resident. */
enum { MANY_MORE = 16, CACHED_STACKS = 8 };

/* A mapping with more room than this, and no memory limit to set it against, bounds nothing. */
static const int64_t CREDIBLE_BOUND_BYTES = INT64_C(16) << 30;

static const double BLAMED_SHARE = 0.2;

#define KIND(kind) (1U << (kind))

static bool multiplies(const struct ledger_region *region)
{
	return region && region->count_growth >= MANY_MORE && region->mapped_growth_bytes_per_s > 0;
}

static bool spreads(const struct ledger_region *region)
{
	return region && (region->mapped_growth_bytes_per_s > 0 || region->count_growth > 0);
}

static double prominence(const struct ledger_region *region, bool by_growth)
{
	if (!by_growth)
		return (double)region->bytes;
	return (double)figure_or_zero(region->growth_bytes_per_s) + multiplies(region);
}

/* The fastest-growing or the largest region of these kinds, or NULL. */
static const struct ledger_region *foremost(const GArray *regions, unsigned kinds, bool by_growth)
{
	const struct ledger_region *best = NULL;

	for (guint i = 0; i < regions->len; i++) {
		const struct ledger_region *region =
			&g_array_index(regions, struct ledger_region, i);

		if (kinds & KIND(region->kind) &&
		    prominence(region, by_growth) > (best ? prominence(best, by_growth) : 0))
			best = region;
	}
	return best;
}

static struct growth rate_of(const struct ledger_region *region)
{
	return (struct growth){ .bytes_per_s = (double)figure_or_zero(region->growth_bytes_per_s) };
}

/* Whether the growth only fills mappings that exist already, and so ends with them. */
static bool is_filling(const struct evidence *evidence, const struct ledger_region *region)
{
	figure limit = evidence->process->now.cgroup_limit_bytes;

	return region && region->mapped_growth_bytes_per_s == 0 && !spreads(region) &&
	       region->mapped_bytes <= (figure_known(limit) ? limit : CREDIBLE_BOUND_BYTES);
}

struct phrase blame_mapping(const struct evidence *evidence, enum mapped_as mapped_as,
			    const struct finding *finding)
{
	const struct sites *sites = evidence->process->sites;
	bool grows = finding->verdict != VERDICT_STEADY;
	const struct site *site = sites_mapping(sites, mapped_as, grows);

	if (!site)
		return phrase_of("%s", "");

	struct site sum = site_with_namesakes(sites, site);
	double seen_bytes =
		sites->mappings_seen * sites->growth_span_s * (double)finding->growth_bytes_per_s;

	if (grows ? (double)sum.growth_bytes < BLAMED_SHARE * seen_bytes
		  : sum.live_bytes < finding->bytes / 2)
		return phrase_of("%s", "");
	return phrase_of(" The call site that %s is %s, which holds %s%s%s.",
			 mapped_as == MAPPED_STACK ? "creates them" : "maps it",
			 phrase_site(site).text, sites->mappings_seen < 1 ? "at least " : "",
			 units_bytes(sum.live_bytes).text,
			 sites->mappings_since_attach ? " since attach" : "");
}

static void add_growing(const struct evidence *evidence, enum part part,
			const struct ledger_region *region, GArray *findings)
{
	bool is_shared = part == PART_SHARED;
	struct growth growth = evidence->parts[part];
	int64_t bytes = evidence->census->parts[part];
	struct finding finding = finding_of_growth(
		is_shared ? FINDING_SHARED_MEMORY : FINDING_MMAP_GROWTH, VERDICT_NON_HEAP_GROWTH,
		bytes, growth.bytes ? growth : rate_of(region));
	const char *remedy =
		is_shared ? "Unmap each one (munmap or shmdt) when it is done with, and remove its "
			    "file or segment. Other processes may hold the same pages."
			  : "Look for an mmap with no munmap, or for a pool or a runtime that maps "
			    "its own heap. No trim or allocator setting helps.";
	const struct interpreter_traits *interpreter = interpreter_of(evidence->process, NULL);
	struct phrase where = { "" };

	if (is_filling(evidence, region)) {
		finding.bound = BOUND_EXISTS;
		remedy = ledger_region_is_static(region)
				 ? hint_of_region(evidence->process, region).remedy
				 : "Allow for that much, or map less.";
		where = phrase_of(" It is filling %s, and ends when that is full, at %s.",
				  phrase_region(region).text,
				  units_bytes(region->mapped_bytes).text);
	} else if (region) {
		struct hint hint = hint_of_region(evidence->process, region);

		where = phrase_of(" It is in %s.%s", phrase_region(region).text, hint.sentence);
		remedy = hint.remedy[0] ? hint.remedy : remedy;
	} else if (!is_shared && interpreter && interpreter->own_heap) {
		remedy = interpreter->remedy;
	}
	findings_add(findings, finding, remedy, "%s %s.%s%s%s",
		     is_shared ? "Shared memory" : "Memory that is mapped outside the heap",
		     growth.bytes ? phrase_grew(growth, bytes).text : "keeps growing",
		     phrase_age(evidence->process, growth, bytes).text,
		     blame_mapping(evidence, is_shared ? MAPPED_SHARED : MAPPED_ANONYMOUS, &finding)
			     .text,
		     where.text);
}

/* An allocator keeps its records when the heap shrinks, so they are set against memory's peak. */
static bool rose_within(const struct evidence *evidence, double share, const struct census *then)
{
	struct swing memory = series_swing(&evidence->dossier->memory,
					   evidence->process->now.time_s - then->time_s);

	return (double)(evidence->census->parts[PART_MAPPED] - then->parts[PART_MAPPED]) <=
	       share * (double)MAX(memory.high - census_total(then) - then->own_bytes, 0);
}

bool mapped_growth_is_metadata(const struct evidence *evidence)
{
	double share = backend_named(evidence->process->ledger->allocator)->metadata_share;
	struct growth growth = evidence->parts[PART_MAPPED];
	const GArray *censuses = evidence->dossier->censuses;

	if (growth.bytes_per_s <
	    share * MAX(evidence->heap.bytes_per_s, evidence->memory.bytes_per_s))
		return true;
	/* The censuses may tell of a rise that the readings have already seen end. */
	return share > 0 && censuses->len > 1 &&
	       rose_within(evidence, share, censuses_at(censuses, growth.from_s)) &&
	       rose_within(evidence, share, evidence->census - 1);
}

void rule_mmap(const struct evidence *evidence, GArray *findings)
{
	if (!evidence->census)
		return;

	const struct ledger_region *region =
		foremost(evidence->process->ledger->regions, KIND(LEDGER_ANONYMOUS), true);
	const struct finding *files = findings_find(findings, FINDING_MAPPED_FILES);
	/* The pages that a library writes, and its zeroed data, are anonymous memory. */
	bool is_files = files && files->verdict != VERDICT_STEADY &&
			files->growth_bytes_per_s > evidence->parts[PART_MAPPED].bytes_per_s / 2;

	if (evidence->parts[PART_MAPPED].bytes && !is_files &&
	    (!mapped_growth_is_metadata(evidence) || multiplies(region)))
		add_growing(evidence, PART_MAPPED, region, findings);
}

void rule_shared(const struct evidence *evidence, GArray *findings)
{
	if (!evidence->census)
		return;

	const GArray *files = evidence->process->ledger->files;
	const struct ledger_region *growing = foremost(files, KIND(LEDGER_SHARED), true);
	const struct ledger_region *largest = foremost(files, KIND(LEDGER_SHARED), false);
	int64_t bytes = evidence_part_bytes(evidence, PART_SHARED);

	if (evidence->parts[PART_SHARED].bytes ||
	    (multiplies(growing) && growing != runtime_shared_heap(evidence->process->ledger)))
		add_growing(evidence, PART_SHARED, growing, findings);
	else if (evidence_is_large(evidence, bytes) &&
		 (!largest || largest != runtime_shared_heap(evidence->process->ledger)))
		findings_add(findings,
			     finding_of_size(FINDING_SHARED_MEMORY, VERDICT_STEADY, bytes), "",
			     "%s is shared memory%s%s, which counts in full in each process that "
			     "maps it. It is not growing.",
			     phrase_share(evidence, bytes).text, largest ? ", above all " : "",
			     largest ? phrase_region(largest).text : "");
}

/* Ledgers can be few and old. Readings, which count the threads, tell when a pool is complete. */
static bool threads_have_levelled(const struct evidence *evidence)
{
	const struct series *threads = &evidence->dossier->threads;
	struct swing lately = series_swing(threads, series_span_s(threads) / 3);

	return series_span_s(threads) >= VERDICT_MIN_SPAN_S && lately.last <= lately.first;
}

void rule_stacks(const struct evidence *evidence, GArray *findings)
{
	if (!evidence->census)
		return;

	const struct ledger *ledger = evidence->process->ledger;
	const struct ledger_region *stacks = ledger_find_region(ledger, LEDGER_THREAD_STACKS);
	struct growth growth = evidence->parts[PART_STACKS];
	int64_t bytes = evidence->census->parts[PART_STACKS];
	struct finding finding = finding_of_size(FINDING_THREAD_STACKS, VERDICT_STEADY, bytes);
	figure ended = stacks ? figure_minus(stacks->count, ledger->threads) : FIGURE_ABSENT;
	const char *remedy = "Use fewer threads, or keep large buffers and deep recursion off "
			     "their stacks: a stack never shrinks while its thread lives.";
	struct phrase size = phrase_of("hold %s", phrase_share(evidence, bytes).text), who = { "" };
	/* libc keeps a few stacks of joined threads for reuse. */
	bool are_unjoined = ended > CACHED_STACKS && ended > stacks->count_growth / 2;
	bool is_complete = !are_unjoined && threads_have_levelled(evidence);
	bool pile_up = multiplies(stacks) && !is_complete;

	if (growth.bytes || pile_up)
		finding = finding_of_growth(FINDING_THREAD_STACKS, VERDICT_NON_HEAP_GROWTH, bytes,
					    growth.bytes ? growth : rate_of(stacks));
	else if (!evidence_is_large(evidence, evidence_part_bytes(evidence, PART_STACKS)))
		return;
	if (growth.bytes)
		size = phrase_grew(growth, bytes);
	else if (pile_up)
		size = phrase_of("pile up, %s of them new, and %s",
				 units_count(stacks->count_growth).text, size.text);
	if (stacks && figure_known(stacks->count))
		who = phrase_of(" It has %s.", phrase_count(stacks->count, "stack").text);
	if (are_unjoined) {
		who = phrase_of("%s With only %s alive, the rest belong to threads that ended and "
				"were never joined.",
				who.text, phrase_count(ledger->threads, "thread").text);
		remedy = "Call pthread_join or pthread_detach for each thread.";
	} else if (stacks && stacks->count_growth > 0 && !is_complete) {
		who = phrase_of("%s Their threads are alive.", who.text);
		remedy = g_str_equal(evidence->process->runtime.name, "jvm")
				 ? "Threads pile up, and 'jcmd PID Thread.print' names them. Shut "
				   "each executor down, or share a pool of a fixed size."
				 : "Threads pile up: let each one end, or use a pool of a fixed "
				   "size.";
	} else if (stacks && process_is_locked(evidence->process) &&
		   stacks->bytes > stacks->mapped_bytes / 10 * 9) {
		who = phrase_of("%s Its memory is locked, so all of each is resident, used or not.",
				who.text);
		remedy = "Add MCL_ONFAULT to mlockall, so that only pages in use are resident, or "
			 "give threads smaller stacks with pthread_attr_setstacksize.";
	}
	findings_add(findings, finding, remedy, "Thread stacks %s.%s%s", size.text,
		     blame_mapping(evidence, MAPPED_STACK, &finding).text, who.text);
}

static void add_leaked_files(const struct evidence *evidence, const struct ledger_region *region,
			     GArray *findings)
{
	struct finding finding = finding_of_growth(FINDING_MAPPED_FILES, VERDICT_NON_HEAP_GROWTH,
						   region->bytes, rate_of(region));

	findings_add(findings, finding,
		     region->kind == LEDGER_LIBRARY
			     ? "Call dlclose for each library that is no longer needed."
			     : "Call munmap for each mapping when it is done with: closing the "
			       "file does not unmap it.",
		     "Mapped files keep growing: %s, with %s resident of %s mapped, and %s/s more "
		     "being mapped.%s",
		     phrase_region(region).text, units_bytes(region->bytes).text,
		     units_bytes(region->mapped_bytes).text,
		     units_bytes(region->mapped_growth_bytes_per_s).text,
		     region->kind == LEDGER_FILE
			     ? blame_mapping(evidence, MAPPED_FILE, &finding).text
			     : "");
}

static bool leaks(const struct ledger_region *region)
{
	return (region->kind == LEDGER_FILE || region->kind == LEDGER_LIBRARY) &&
	       (multiplies(region) ||
		(region->mapped_growth_bytes_per_s > 0 && region->growth_bytes_per_s > 0 &&
		 region->bytes >= MIN_GROWTH_BYTES));
}

void rule_files(const struct evidence *evidence, GArray *findings)
{
	if (!evidence->census)
		return;

	const struct ledger *ledger = evidence->process->ledger;
	unsigned kinds = KIND(LEDGER_FILE) | KIND(LEDGER_LIBRARY), before = findings->len;
	/* Code is read in for as long as a program warms up, which is no news. */
	const struct ledger_region *paging = foremost(ledger->files, KIND(LEDGER_FILE), true);
	const struct ledger_region *named = paging ? paging : foremost(ledger->files, kinds, false);
	struct finding finding =
		finding_of_size(FINDING_MAPPED_FILES, VERDICT_STEADY, ledger->file_bytes);

	for (guint i = 0; i < ledger->files->len; i++) {
		if (leaks(&g_array_index(ledger->files, struct ledger_region, i)))
			add_leaked_files(evidence,
					 &g_array_index(ledger->files, struct ledger_region, i),
					 findings);
	}
	if (findings->len > before || !evidence_is_large(evidence, ledger->file_bytes))
		return;
	finding.growth_bytes_per_s = paging ? paging->growth_bytes_per_s : 0;
	finding.bound = BOUND_EXISTS;
	findings_add(findings, finding, "",
		     "%s is pages of mapped files%s%s.%s The kernel can drop them when memory is "
		     "short.",
		     phrase_share(evidence, ledger->file_bytes).text,
		     !named   ? ""
		     : paging ? ", among them "
			      : ", above all ",
		     named ? phrase_region(named).text : "",
		     paging ? " More of it is being read in, up to the size that is mapped." : "");
}
