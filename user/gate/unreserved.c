#include "gate/unreserved.h"

#include <math.h>

#include "base/units.h"
#include "gate/blame.h"
#include "gate/suppressions.h"

enum { RECENT_PROFILES = 4, REST_PER_PROFILE = 4 };

/* A profile stands for a peak if it has this much of it. */
static const double MIN_SHARE = 0.8;

struct profile_job {
	struct segment *segment;
	struct profile *profile; /* NULL if it could not be read */
};

static void take_profile(void *data, const struct job *job)
{
	struct profile_job *run = data;

	segment_read_profile(run->segment, INFINITY, NULL, job, &run->profile);
}

static void free_job(void *data)
{
	struct profile_job *run = data;

	segment_unref(run->segment);
	profile_free(run->profile);
	g_free(run);
}

static const struct periodic_kind job_kind = { QUEUE_SYMBOLS, sizeof(struct profile_job),
					       take_profile, free_job };

static void keep_nearest(struct unreserved_peak *peak)
{
	for (GList *link = peak->recent.head; link; link = link->next) {
		struct profile *profile = link->data;

		if (profile &&
		    (!peak->nearest || fabs(profile->time_s - peak->time_s) <
					       fabs(peak->nearest->time_s - peak->time_s))) {
			link->data = peak->nearest;
			peak->nearest = profile;
		}
	}
}

void unreserved_read(struct unreserved_peak *peak, const struct process *process,
		     int64_t limit_bytes)
{
	struct profile_job *done = periodic_collect(&peak->profiles);

	if (done) {
		g_queue_push_tail(&peak->recent, g_steal_pointer(&done->profile));
		peak->profiles.due_s = peak->started_s + REST_PER_PROFILE * peak->profiles.cpu_s;
	}
	if (process->peak_unreserved_bytes > peak->bytes) {
		peak->bytes = process->peak_unreserved_bytes;
		peak->reserved_bytes = process->now.reserved_bytes;
		peak->time_s = process->peak_unreserved_time_s;
	}
	keep_nearest(peak);
	while (peak->recent.length > RECENT_PROFILES)
		profile_free(g_queue_pop_head(&peak->recent));

	bool wanted = process_has_external_pool(process)
			      ? process->now.balance_bytes > limit_bytes
			      : peak->bytes > limit_bytes && peak->time_s > peak->started_s;

	if (wanted && process->state == PROCESS_RUNNING && periodic_is_due(&peak->profiles)) {
		peak->started_s = process->now.time_s;
		periodic_start(&peak->profiles, &job_kind, JOB_NOW,
			       &(struct profile_job){ .segment = segment_ref(process->segment) });
	}
}

void unreserved_clear(struct unreserved_peak *peak)
{
	periodic_clear(&peak->profiles);
	profile_free(peak->nearest);
	g_queue_clear_full(&peak->recent, (GDestroyNotify)profile_free);
	*peak = (struct unreserved_peak){ 0 };
}

/* False if the peak fell between two readings, or had passed by the time of the profile. */
static bool was_seen(const struct unreserved_peak *peak, int64_t bytes)
{
	double live_bytes = 0, variance = 0;

	for (unsigned i = 0; peak->nearest && i < peak->nearest->stacks->len; i++) {
		live_bytes += (double)profile_at(peak->nearest, i)->live_bytes;
		variance += profile_at(peak->nearest, i)->variance;
	}
	return peak->nearest && (double)peak->bytes >= MIN_SHARE * (double)bytes &&
	       fabs(live_bytes - (double)peak->reserved_bytes - (double)peak->bytes) <=
		       (1 - MIN_SHARE) * (double)bytes + 3 * sqrt(variance);
}

/* An inventory whose rules are the patterns of --pool-covers. NULL if there are none. */
static struct inventory *match_covers(const struct inventory *last, GArray *covers)
{
	if (!covers)
		return NULL;

	struct inventory *covered = g_new(struct inventory, 1);

	*covered = (struct inventory){ .segment = segment_ref(last->segment),
				       .symbols = symbols_ref(last->symbols),
				       .suppressions = g_array_ref(covers),
				       .since_s = INFINITY,
				       .until_s = INFINITY,
				       .times = g_array_new(FALSE, FALSE, sizeof(double)) };
	if (!inventory_take(covered, NULL))
		g_clear_pointer(&covered, inventory_free);
	return covered;
}

static bool is_covered(const struct inventory *covered, uint32_t id)
{
	const struct profile_stack *stack = covered ? profile_find(covered->profile, id) : NULL;

	return stack && inventory_rule(covered, stack) != SUPPRESSION_NONE;
}

static void explain(struct gate_finding *finding, const struct unreserved_peak *peak, bool seen,
		    figure covered_bytes)
{
	if (seen)
		gate_finding_advise(
			finding,
			"The stacks are as they were at that peak, %s in, when the pools "
			"had reserved %s.",
			units_seconds(peak->time_s).text, units_bytes(peak->reserved_bytes).text);
	else
		gate_finding_advise(finding,
				    "That peak was too brief to profile, so each stack has "
				    "its own highest; a shorter --interval may catch it.");
	if (!figure_known(covered_bytes))
		gate_finding_advise(finding,
				    "Some of them may be the pools' own: leave those out with "
				    "--pool-covers PATTERN.");
	else if (!covered_bytes)
		gate_finding_advise(finding, "--pool-covers matches none of them.");
	else if (seen)
		gate_finding_advise(finding, "Those that --pool-covers leaves out held %s.",
				    units_bytes(covered_bytes).text);
}

void unreserved_blame(struct gate_finding *finding, const struct unreserved_peak *peak,
		      int64_t bytes, const struct inventory *last, const struct checks *checks)
{
	struct inventory *covered = match_covers(last, checks->pool_covers);
	g_autoptr(GArray) charges = charges_new();
	figure covered_bytes = covered ? 0 : FIGURE_ABSENT;
	bool seen = was_seen(peak, bytes);
	const struct profile *profile = seen ? peak->nearest : last->profile;

	for (unsigned i = 0; i < profile->stacks->len; i++) {
		const struct profile_stack *stack = profile_at(profile, i);
		const struct profile_stack *at_end = profile_find(last->profile, stack->id);
		int64_t held_bytes = seen ? stack->live_bytes : stack->peak_bytes;

		if (is_covered(covered, stack->id))
			covered_bytes += held_bytes;
		else if (at_end && inventory_counts(last, at_end))
			charges_add(charges, stack, held_bytes, seen ? "held" : "held up to");
	}
	explain(finding, peak, seen, covered_bytes);
	blame(finding, last, charges);
	inventory_free(covered);
}
