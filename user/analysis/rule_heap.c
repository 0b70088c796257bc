/* Live blocks that grow: in number, by one block being enlarged, or by being touched. */
#include <math.h>

#include "allocators/advice.h"
#include "analysis/interpreters.h"
#include "analysis/rules.h"
#include "analysis/runtime_upkeep.h"
#include "analysis/runtime_words.h"

enum { ENLARGEMENTS = 2 }; /* in a row make a habit */

enum { HOARDED_BLOCKS = 8 }; /* fewer may be a program's own tables */

enum { FULL_SOCKET_BYTES = 64 * 1024 };

static const double SIGNIFICANT = 2.5; /* standard errors */
static const double OUTSIZED = 3;      /* times what the whole heap gained */

/* Of the heap's growth. It is over the sites' own span, so it is rough. */
static double share_of(const struct site *site, const struct sites *sites, struct growth heap)
{
	double span_s = MIN(sites->growth_span_s, heap.span_s);

	return span_s > 0 ? (double)site_with_namesakes(sites, site).growth_bytes / span_s /
				    heap.bytes_per_s
			  : 0;
}

/*
 * A full cache draws its samples anew as it replaces its entries, so its figure wanders: with 50
 * MiB and a sample each 512 KiB, two profiles differ by 7 MiB as a rule. This is that standard
 * error.
 */
static double wander_bytes(const struct sites *sites, const struct site *site)
{
	if (site_never_frees(site) || site->age_s <= 0)
		return 0;
	return (double)site->error_bytes * sqrt(2 * MIN(sites->growth_span_s / site->age_s, 1));
}

/* How well a site explains the heap's growth; -INFINITY if it cannot. */
static double guilt_of(const struct sites *sites, const struct site *site, struct growth heap)
{
	double gain = (double)site->growth_bytes, wander = wander_bytes(sites, site);

	if (!site_names_heap_code(site) || gain <= 0)
		return -INFINITY;
	if (gain < SIGNIFICANT * wander && gain < (double)site->live_bytes / 3)
		return -INFINITY;
	/* A block or two, allocated once, are a step and no part of a trend. */
	if (site->live_blocks <= 2 && site_never_frees(site) &&
	    site->error_bytes < site->live_bytes / 2)
		return -INFINITY;
	/* The sites may be old, or their span reach back into start-up, which filled a table once.
	 */
	if (gain - SIGNIFICANT * (double)site->error_bytes >
		    OUTSIZED * heap.bytes_per_s * MAX(heap.span_s, sites->growth_span_s) &&
	    (site->age_s > heap.span_s / 2 || sites->time_s < heap.from_s + heap.span_s / 2))
		return -INFINITY;
	return gain * (site_never_frees(site) ? 2 : 1) - wander;
}

/* The fastest-growing other site that frees nothing. It takes a few samples to tell. */
static const struct site *hoarder_beside(const struct sites *sites, const struct site *first,
					 struct growth heap)
{
	const struct site *best = NULL;

	for (guint i = 0; i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		if (site != first && site->frames->len && site_never_frees(site) &&
		    site->growth_bytes >= MAX(MIN_HEAP_GROWTH_BYTES, 2 * sites->sample_bytes) &&
		    (!best || site->growth_bytes > best->growth_bytes) &&
		    guilt_of(sites, site, heap) > 0 &&
		    !g_str_equal(phrase_site(site).text, phrase_site(first).text))
			best = site;
	}
	return best;
}

static const struct site *blamed_site(const struct sites *sites, struct growth heap)
{
	const struct site *site = NULL, *hoarder;
	double most = -INFINITY;

	for (guint i = 0; sites && i < sites->list->len; i++) {
		const struct site *each = &g_array_index(sites->list, struct site, i);
		double guilt = guilt_of(sites, each, heap);

		if (guilt > most) {
			most = guilt;
			site = each;
		}
	}
	if (!site)
		return NULL;
	/* Under a cycle, the site on its upswing can have gained more than the leak. */
	hoarder = hoarder_beside(sites, site, heap);
	if (hoarder && !site_never_frees(site) && share_of(hoarder, sites, heap) > 0.5)
		return hoarder;
	return share_of(site, sites, heap) > 0.1 ? site : NULL;
}

bool site_hoards(const struct sites *sites, const struct site *site, double span_s)
{
	/* What a site gained may all be from before that time, unless its blocks are young. */
	return site->frames->len && site_never_frees(site) && site->live_blocks >= HOARDED_BLOCKS &&
	       site->growth_bytes >= 4 * sites->sample_bytes &&
	       (site->age_s < 0.7 * span_s || sites->growth_span_s < 0.7 * span_s);
}

const struct site *hoarder_behind(const struct sites *sites, struct growth growth)
{
	for (guint i = 0; growth.bytes && sites && i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		if (!site_hoards(sites, site, growth.span_s))
			continue;

		double share = share_of(site, sites, growth);

		if (share > 0.5 && share < 2)
			return site;
	}
	return NULL;
}

static struct units_text held_by(const struct sites *sites, const struct site *site)
{
	struct site sum = site_with_namesakes(sites, site);

	return site_live_text(&sum);
}

/* One or two samples can all be live by chance. */
static bool surely_never_frees(const struct sites *sites, const struct site *site)
{
	struct site sum = site_with_namesakes(sites, site);

	return site_never_frees(site) && sum.error_bytes <= sum.live_bytes / 10 * 6;
}

static struct phrase blame(const struct process *process, const struct site *site,
			   struct growth heap)
{
	const struct sites *sites = process->sites;
	const struct site *other = site ? hoarder_beside(sites, site, heap) : NULL;
	const struct interpreter_traits *interpreter = site ? interpreter_of(process, site) : NULL;
	struct phrase first;

	if (!site)
		return phrase_of("%s", "");
	first = phrase_of(
		" The call site that grows is %s, which holds %s%s%s.", phrase_site(site).text,
		held_by(sites, site).text, sites->since_attach ? " since attach" : "",
		interpreter && (interpreter->garbage_bytes || interpreter->garbage_share > 0)
			? ", though some of that may await a collection"
		: surely_never_frees(sites, site) ? " and whose blocks are never freed"
						  : "");
	if (!other || !surely_never_frees(sites, other))
		return first;
	return phrase_of("%s So does %s, with %s that is never freed.", first.text,
			 phrase_site(other).text, held_by(sites, other).text);
}

/* Sockets that stayed full while the heap grew, or NULL. What they refuse waits in the heap. */
static const struct descriptor_group *stalled_sockets(const struct process *process,
						      struct growth heap)
{
	struct swing queued = series_swing(&process->socket_history, heap.span_s / 2);

	for (guint i = 0; i < process->descriptors->len; i++) {
		const struct descriptor_group *group =
			&g_array_index(process->descriptors, struct descriptor_group, i);

		if (!descriptor_is_file(group->kind) &&
		    g_str_equal(group->name, DESCRIPTORS_UNSENT) &&
		    group->bytes >= group->count * FULL_SOCKET_BYTES &&
		    queued.rebound_bytes < queued.low / 8)
			return group;
	}
	return NULL;
}

/* A sentence, after a space, on what would show the code that allocates; or empty. */
static struct phrase way_to_the_code(const struct process *process)
{
	struct phrase advice =
		process->plan.attention == ATTENTION_GLANCE && process->source == SOURCE_SHIM
			? phrase_of("'accountd --pid %d' shows which code allocates it.",
				    process->pid)
		: advice_offers_injection(process)
			? phrase_injection_advice(process)
			: phrase_shim_advice(process, "To see which code allocates it");

	return phrase_of("%s%s", advice.text[0] ? " " : "", advice.text);
}

/* An interpreter's stacks show no script, so they are offered only for native code. */
static struct phrase script_remedy(const struct process *process, const struct site *site)
{
	struct phrase way = way_to_the_code(process);
	bool may_be_native = !site && way.text[0];

	return phrase_of("%s%s%s", interpreter_of(process, site)->remedy,
			 may_be_native ? " If those do not grow, suspect a native library." : "",
			 may_be_native ? way.text : "");
}

static struct phrase leak_remedy(const struct process *process, const struct site *site,
				 bool peers_stall)
{
	const char *own = advice_on_growth(process, peers_stall);
	bool lacks_python = site && words_lack_python(process, site);

	if (own)
		return phrase_of("%s", own);
	if (peers_stall)
		return phrase_of("Limit what is queued for each connection, and pause or close one "
				 "that reaches the limit. If that is not it, look for a leak.");
	if (interpreter_of(process, site))
		return script_remedy(process, site);
	if (site && words_site_remedy(process, site).text[0])
		return words_site_remedy(process, site);
	if (site && !site_is_runtimes(site) && !site_is_nameless(site) && !lacks_python)
		return phrase_of(
			"Free what %s allocates, or if that is a cache or a queue, give it "
			"a limit. No trim or allocator setting helps.%s",
			phrase_site(site).text, words_native_remedy(process, site));
	return phrase_of("It is a leak, or a cache or queue that needs a limit; no trim or "
			 "allocator setting helps.%s%s",
			 site && site_is_nameless(site) && !lacks_python
				 ? " That file is stripped: with its debug symbols "
				   "installed, the call site has a name."
				 : way_to_the_code(process).text,
			 words_native_remedy(process, NULL));
}

static figure heap_bytes(const struct evidence *evidence)
{
	const struct process *process = evidence->process;
	figure bytes = plan_judges_balance(&process->plan) ? process->now.balance_bytes
							   : process->now.allocator_bytes;

	return figure_known(bytes) || !evidence->census ? bytes
							: evidence->census->parts[PART_LIVE];
}

/* How much of the heap's growth is in pages that are never written, if that is most of it. */
static int64_t untouched_rate(const struct evidence *evidence, struct growth growth)
{
	const struct census *now = evidence->census;

	if (!now || !evidence->heap.bytes)
		return 0;

	const struct census *then = censuses_at(evidence->dossier->censuses, growth.from_s);
	double untouched = (double)(now->untouched_bytes - then->untouched_bytes);
	double written = (double)MAX(now->parts[PART_LIVE] + now->heap_swapped_bytes -
					     then->parts[PART_LIVE] - then->heap_swapped_bytes,
				     0);

	if (untouched < MAX(written, (double)growth.bytes / 4))
		return 0;
	return (int64_t)MIN(growth.bytes_per_s * untouched / (untouched + written), 0x1p62);
}

static void add_leak(const struct evidence *evidence, struct growth growth, GArray *findings)
{
	const struct process *process = evidence->process;
	const struct site *site = blamed_site(process->sites, growth);
	figure bytes = heap_bytes(evidence);
	const struct descriptor_group *stalled = stalled_sockets(process, growth);
	struct finding finding =
		finding_of_growth(FINDING_HEAP_GROWTH, VERDICT_HEAP_GROWTH, bytes, growth);
	struct phrase aside = { "" }, error = { "" }, unwritten = { "" };

	finding.untouched_bytes_per_s = untouched_rate(evidence, growth);
	if (finding.untouched_bytes_per_s)
		unwritten = phrase_of(
			" Most of that was never written, so it adds only %s/s to RSS.",
			units_bytes(finding.growth_bytes_per_s - finding.untouched_bytes_per_s)
				.text);

	if (plan_judges_balance(&process->plan) && process_is_estimated(process))
		error = phrase_of(" +/- %s (an estimate)",
				  units_bytes(process->now.balance_error_bytes).text);

	if (!evidence->census &&
	    evidence->memory.bytes_per_s > PLAIN_RSS_PER_BALANCE * growth.bytes_per_s)
		aside = phrase_of(" RSS grows faster, at %s/s.",
				  units_bytes((int64_t)evidence->memory.bytes_per_s).text);
	if (stalled)
		aside = phrase_of("%s It may be output for a peer that does not read: %s stays "
				  "unsent in %s.",
				  aside.text, units_bytes(stalled->bytes).text,
				  phrase_count(stalled->count, "socket").text);
	findings_add(findings, finding, leak_remedy(process, site, stalled).text,
		     "%s %s%s.%s%s%s%s", words_native_heap(process, site),
		     phrase_grew(growth, bytes).text, error.text, unwritten.text,
		     blame(process, site, growth).text,
		     words_grown_content(process, CONTENT_MALLOC, growth).text, aside.text);
}

/*
 * A buffer that doubles and is written whole each time rises in ever rarer steps, so no floor shows
 * it. It goes on until the next step is overdue.
 */
static struct growth growth_in_steps(const struct evidence *evidence)
{
	const GArray *censuses = evidence->dossier->censuses;
	const struct census *all = (const struct census *)censuses->data, *steps[ENLARGEMENTS + 1];
	size_t count = 0;

	for (size_t i = censuses->len - 1; i > 0 && count < G_N_ELEMENTS(steps); i--) {
		if (all[i].largest_block_bytes > all[i - 1].largest_block_bytes)
			steps[count++] = &all[i];
	}
	if (count < G_N_ELEMENTS(steps))
		return (struct growth){ .state = GROWTH_NONE };

	const struct census *last = steps[0], *first = steps[count - 1];
	int64_t bytes = last->largest_block_bytes - first->largest_block_bytes;
	double span_s = last->time_s - first->time_s;
	double overdue_s = last->time_s + 2.5 * (last->time_s - steps[1]->time_s);

	/* A fifth of a block may be rounding, which is never written. */
	if (evidence->process->now.time_s > overdue_s || span_s < VERDICT_MIN_SPAN_S ||
	    bytes < MAX(MIN_GROWTH_BYTES, first->largest_block_bytes) ||
	    evidence->census->largest_block_resident_bytes < last->largest_block_bytes / 4 * 3)
		return (struct growth){ .state = GROWTH_NONE };

	int64_t heap_gain = evidence->census->parts[PART_LIVE] - first->parts[PART_LIVE];

	/* A table also doubles, as the store that it indexes fills. */
	if (heap_gain < bytes / 3 || heap_gain / 3 > bytes)
		return (struct growth){ .state = GROWTH_NONE };
	return (struct growth){ GROWTH_ONGOING, first->time_s, span_s, bytes,
				.bytes_per_s = (double)bytes / span_s };
}

/* The site that holds a block of this size, if only one can. */
static const struct site *holder_of(const struct sites *sites, int64_t block_bytes)
{
	const struct site *holder = NULL;

	for (guint i = 0; sites && i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		/* The sites may be from before its latest doubling. */
		if (site->kind == SITE_MMAP ||
		    site->live_bytes / MAX(site->live_blocks, 1) < block_bytes / 3)
			continue;
		if (holder)
			return NULL;
		holder = site;
	}
	return holder;
}

/* False if no block keeps being enlarged, or if that is the lesser part of the growth. */
static bool add_enlargement(const struct evidence *evidence, GArray *findings)
{
	const struct process *process = evidence->process;
	const struct ledger *ledger = process->ledger;

	if (!evidence->census || ledger->largest_block_growths < ENLARGEMENTS)
		return false;

	struct growth growth = evidence->parts[PART_LIVE].bytes ? evidence->parts[PART_LIVE]
			       : evidence->heap.bytes		? evidence->heap
								: growth_in_steps(evidence);
	const struct census *then = censuses_at(evidence->dossier->censuses, growth.from_s);
	const struct site *site = holder_of(process->sites, ledger->largest_block_bytes);

	if (!growth.bytes ||
	    evidence->census->largest_block_resident_bytes - then->largest_block_resident_bytes <
		    growth.bytes / 2)
		return false;
	findings_add(findings,
		     finding_of_growth(FINDING_HEAP_GROWTH, VERDICT_HEAP_GROWTH,
				       heap_bytes(evidence), growth),
		     "Empty that buffer as it is used, or give it a limit. No trim or allocator "
		     "setting helps.",
		     "One buffer%s%s keeps being enlarged, with no end in sight: %s so far, to %s. "
		     "The heap in use %s.",
		     site ? " from " : "", site ? phrase_site(site).text : "",
		     phrase_count(ledger->largest_block_growths, "time").text,
		     units_bytes(ledger->largest_block_bytes).text,
		     phrase_grew(growth, FIGURE_ABSENT).text);
	return true;
}

/* False unless the growth is that of blocks which were allocated earlier being written. */
static bool add_touching(const struct evidence *evidence, GArray *findings)
{
	struct growth growth = evidence->parts[PART_LIVE];
	const struct census *now = evidence->census;

	if (!growth.bytes)
		return false;

	const struct census *then = censuses_at(evidence->dossier->censuses, growth.from_s);
	struct finding finding = finding_of_growth(FINDING_HEAP_GROWTH, VERDICT_HEAP_GROWTH,
						   now->parts[PART_LIVE], growth);
	int64_t room = now->largest_block_bytes - now->largest_block_resident_bytes;
	/* Whether a buffer will be enlarged when it is full, only its past can tell. */
	bool may_be_enlarged = room > now->untouched_bytes / 2 &&
			       (!evidence->process->plan.from_birth ||
				evidence->process->ledger->largest_block_growths > 0);

	bool fills_largest =
		now->largest_block_resident_bytes - then->largest_block_resident_bytes >=
		growth.bytes / 2;

	/* New blocks explain the growth, whatever was half written at the earlier census. */
	if (evidence->heap.bytes_per_s > 0.8 * growth.bytes_per_s &&
	    now->untouched_bytes < growth.bytes / 2)
		return false;
	if (then->untouched_bytes - now->untouched_bytes < growth.bytes / 2 &&
	    (evidence->heap.bytes || !may_be_enlarged || !fills_largest))
		return false;
	finding.bound = may_be_enlarged ? BOUND_UNKNOWN : BOUND_EXISTS;
	findings_add(findings, finding,
		     may_be_enlarged ? "If the program enlarges that block when it is full, empty "
				       "it as it is used, or give it a limit."
				     : "Allow for that much more, or allocate less.",
		     "The program is filling %s that it allocated earlier: the resident heap %s. "
		     "Another %s is still to be written.",
		     may_be_enlarged ? phrase_of("a block of %s",
						 units_bytes(now->largest_block_bytes).text)
					       .text
				     : "blocks",
		     phrase_grew(growth, now->parts[PART_LIVE]).text,
		     units_bytes(now->untouched_bytes).text);
	return true;
}

/*
 * A heap that cannot be read shows only that its pages grow. The blocks allocated since attach rise
 * for a full cache too, which takes no new pages. Together the two show live blocks that grow.
 */
static void add_leak_in_unread_heap(const struct evidence *evidence, GArray *findings)
{
	const struct process *process = evidence->process;
	struct growth growth = evidence->parts[PART_UNSPLIT];
	figure net_bytes = process->now.balance_bytes;

	if (!growth.bytes || !evidence->census || !source_is_since_attach(process->source) ||
	    figure_or_zero(net_bytes) < growth.bytes / 2)
		return;

	const struct site *site = blamed_site(process->sites, growth);
	figure bytes = evidence->census->parts[PART_UNSPLIT];

	if (site)
		findings_add(
			findings,
			finding_of_growth(FINDING_HEAP_GROWTH, VERDICT_HEAP_GROWTH, bytes, growth),
			leak_remedy(process, site, false).text, "The heap's resident pages %s.%s",
			phrase_grew(growth, bytes).text, blame(process, site, growth).text);
}

/* Beside a large heap a leak is long a small share. A site that frees nothing tells sooner. */
static void add_young_leak(const struct evidence *evidence, GArray *findings)
{
	const struct process *process = evidence->process;
	struct growth growth =
		evidence_growth(&process->balance_history, evidence_least_heap_growth(process), 0);
	const struct site *site = hoarder_behind(process->sites, growth);

	if (site && !runtime_warms_up_at(process, site))
		add_leak(evidence, growth, findings);
}

void rule_heap(const struct evidence *evidence, GArray *findings)
{
	const struct process *process = evidence->process;
	/* The heap reader takes the blocks in threads' caches to be in use. */
	bool fills_caches =
		!plan_judges_balance(&process->plan) &&
		evidence->parts[PART_CACHED].bytes_per_s > evidence->heap.bytes_per_s / 2;

	if (fills_caches || add_enlargement(evidence, findings))
		return;

	bool touches = add_touching(evidence, findings);

	if (evidence->heap.bytes)
		add_leak(evidence, evidence->heap, findings);
	else if (evidence->parts[PART_LIVE].bytes && !touches)
		add_leak(evidence, evidence->parts[PART_LIVE], findings);
	else if (!touches && !figure_known(process->now.allocator_bytes))
		add_leak_in_unread_heap(evidence, findings);
	if (!findings_find(findings, FINDING_HEAP_GROWTH))
		add_young_leak(evidence, findings);
}
