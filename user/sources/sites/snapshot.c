#include "sources/sites/snapshot.h"

#include <math.h>

#include "base/clock.h"
#include "sources/sites/logged.h"
#include "sources/sites/peak.h"

#define PEAK_MARGIN 1.05 /* a profile stands for a peak that is up to this much higher */
#define MIN_MISSED_BYTES (64 * 1024) /* the shim's peak is no finer than this */

bool snapshot_is_well_above(figure peak_bytes, figure bytes)
{
	return (double)peak_bytes >
	       fmax(PEAK_MARGIN * (double)bytes, (double)bytes + MIN_MISSED_BYTES);
}

static void update_symbols(const struct listing *listing)
{
	if (listing->segment) {
		symbols_update(listing->symbols, segment_list_modules(listing->segment));
		symbols_use_scripts(listing->symbols, segment_script_frames(listing->segment));
	}
	symbols_update(listing->symbols, site_log_list_modules(listing->log));
}

/* This fails once the process has ended, and a profile then has no resident bytes. */
static struct memory *open_memory(const struct sites_job *run, const struct job *job)
{
	struct memory *memory = NULL;

	return memory_open(run->listing.target, job, &memory) < 0 ? NULL : memory;
}

static int profile_heap(struct sites_job *run, double since_s, const struct job *job,
			struct profile **profile)
{
	struct memory *memory = open_memory(run, job);
	int err = 0;

	if (run->listing.segment)
		err = segment_read_profile(run->listing.segment, since_s, memory, job, profile);
	else
		*profile = logged_heap(run->listing.log, memory);
	memory_close(memory);
	return err;
}

/* Where calls were missed, a mapping site's error is what it would lack at a steady rate. */
static void own_up_to_gaps(struct sites *sites)
{
	double missed_per_seen = 1 / fmax(sites->mappings_seen, 1e-6) - 1;

	for (guint i = 0; i < sites->list->len; i++) {
		struct site *site = &g_array_index(sites->list, struct site, i);

		if (site->kind == SITE_MMAP)
			site->error_bytes =
				llround(ceil(fmin((double)site->live_bytes * missed_per_seen,
						  (double)SITE_MOST_BYTES)));
	}
}

/* Lists the heap's sites and the mappings' together. The profile stays that of the heap. */
static int list_all(struct sites_job *run, const struct profile *heap, const struct job *job)
{
	struct mapping_table *table = site_log_mappings(run->listing.log);
	struct profile all = *heap;
	double opened_s = clock_now_s();
	struct memory *memory = mapping_table_calls(table) ? open_memory(run, job) : NULL;

	if (mapping_table_calls(table))
		all.stacks = g_array_copy(heap->stacks);
	else
		g_array_ref(all.stacks);
	update_symbols(&run->listing);

	struct logged_mappings mappings =
		logged_add_mappings(&run->listing, memory, opened_s, &all);
	int err = listing_make(&run->listing, &all, job, &run->sites);

	memory_close(memory);
	run->walk_cpu_s += mappings.walk_cpu_s;
	run->checkpoint = profile_checkpoint_new(&all);
	if (!err) {
		run->sites->ranges = g_array_ref(mappings.ranges);
		run->sites->mappings_since_attach = run->mappings_since_attach;
		run->sites->mappings_seen = mapping_table_seen_share(table);
		own_up_to_gaps(run->sites);
		run->has_old_mappings = !mappings.is_measured && sites_have_mappings(run->sites);
	}
	g_array_unref(mappings.ranges);
	g_array_unref(all.stacks);
	return err;
}

static int list_missed_peak(struct sites_job *run, struct profile *profile, double time_s,
			    const struct job *job)
{
	struct listing listing = run->listing;

	if (!(listing.growth_from_s < time_s))
		listing.growth_from_s = NAN;
	peak_reconstruct(profile, time_s, run->peak_bytes);

	int err = listing_make(&listing, profile, job, &run->peak_sites);

	if (!err)
		run->peak_sites->inferred_peak_bytes = run->peak_bytes;
	return err;
}

static void work(void *data, const struct job *job)
{
	struct sites_job *run = data;
	struct segment *segment = run->listing.segment;
	struct segment_totals totals = { 0 }, after;
	struct profile *profile;
	double start_s = clock_thread_cpu_s(), missed_s = NAN;
	int64_t held_bytes = 0;

	if (segment && (run->err = segment_read_totals(segment, &totals)))
		return;
	if (segment && snapshot_is_well_above(totals.peak_balance_bytes,
					      MAX(totals.balance_bytes, run->peak_bytes)))
		missed_s = peak_find_time(segment, run->peak_s);
	run->err = profile_heap(run, isnan(missed_s) ? INFINITY : missed_s, job, &profile);
	run->walk_cpu_s = clock_thread_cpu_s() - start_s;
	if (run->err)
		return;

	/* The program may free much during the walk, so the lower of two balances counts. */
	if (segment && !segment_read_totals(segment, &after))
		held_bytes = MIN(totals.balance_bytes, after.balance_bytes);
	run->err = list_all(run, profile, job);
	if (!run->err && !segment)
		held_bytes = sites_live_bytes(run->sites);
	if (!run->err && !isnan(missed_s)) {
		run->peak_bytes = totals.peak_balance_bytes;
		run->err = list_missed_peak(run, profile, missed_s, job);
	} else if (!run->err && held_bytes >= run->peak_bytes) {
		run->peak_bytes = held_bytes;
		run->peak_sites = sites_ref(run->sites);
	}
	profile_free(profile);
}

static void destroy(void *data)
{
	struct sites_job *run = data;

	segment_unref(run->listing.segment);
	symbols_unref(run->listing.symbols);
	g_array_unref(run->listing.wanted);
	g_clear_pointer(&run->listing.earlier, g_atomic_rc_box_release);
	g_clear_pointer(&run->checkpoint, g_atomic_rc_box_release);
	sites_unref(run->sites);
	sites_unref(run->peak_sites);
	site_log_unref(run->listing.log);
	target_unref(run->listing.target);
	g_free(run);
}

const struct periodic_kind sites_job_kind = { QUEUE_SYMBOLS, sizeof(struct sites_job), work,
					      destroy };
