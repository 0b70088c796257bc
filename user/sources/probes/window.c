#include "sources/probes/window.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "sources/probes/sleepers.h"
#include "window.skel.h"

static const double BUSY_WINDOW_S = 0.005;

/* Probes cost a quiet process little, and it needs a longer window to make two calls. */
static const double QUIET_WINDOW_S = 0.1;
static const double QUIET_SHARE = 0.02;

/* One for each kind of link, loaded on first use and kept. */
static struct window_program {
	struct window_bpf *skeleton;
	struct limiter *limiter;
} programs[LINKS_PERF + 1];

/* The window that is open. The lock is held from window_run() to window_finish(). */
static struct {
	GMutex lock;
	struct links *links;
	const struct wire_meter *meter;
} current;

static int load(enum link_kind kind)
{
	if (programs[kind].skeleton)
		return 0;

	struct window_bpf *skeleton = window_bpf__open();
	int error = skeleton ? links_load(kind, skeleton->skeleton) : -errno;

	if (skeleton && !error)
		error = limiter_open(&skeleton->bss->window.meter, skeleton->maps.alarms,
				     &programs[kind].limiter);
	if (error)
		window_bpf__destroy(skeleton);
	else
		programs[kind].skeleton = skeleton;
	return error;
}

/* A program that reports blocks with accountd_note_alloc() does not count the calls behind them. */
static bool notes_by_hand(const struct segment *segment)
{
	struct segment_totals totals;

	if (!segment || segment_read_totals(segment, &totals))
		return false;
	for (size_t i = 0; i < totals.share_count; i++) {
		if (strcmp(totals.shares[i].name, "noted") == 0)
			return true;
	}
	return false;
}

static void prepare(struct wire_window *window, const struct discovery *discovery,
		    const struct segment *segment, bool by_hand)
{
	int ranges = 0;

	*window = (struct wire_window){ .number = window->number + 1 };
	if (!segment)
		return;

	const struct segment_info *shim = segment_info(segment);

	window->calls_tls_offset = shim->calls_tls_offset;
	window->inner_code[ranges++] = discovery->shim_code;
	for (guint i = 0; i < MIN(discovery->instances->len, WIRE_MAX_ALLOCATORS); i++) {
		const struct allocator_instance *instance = discovery_instance(discovery, i);

		/* A shim that is only linked makes no claim about malloc. */
		if (instance->implementation->has_malloc ? shim->preloaded : !by_hand)
			window->compared |= 1U << i;
		if (ranges < WIRE_MAX_RANGES && instance_is_library(instance))
			window->inner_code[ranges++] =
				(struct wire_range){ instance->code.start, instance->code.end };
	}
}

static void stay_open(const struct window_program *program, const struct target *target)
{
	const struct wire_meter *meter = &program->skeleton->bss->window.meter;

	limiter_arm(program->limiter);
	limiter_wait(program->limiter, target_pidfd(target), BUSY_WINDOW_S);
	if (meter->spent_ns < QUIET_SHARE * BUSY_WINDOW_S * 1e9)
		limiter_wait(program->limiter, target_pidfd(target),
			     QUIET_WINDOW_S - BUSY_WINDOW_S);
	limiter_disarm(program->limiter);
}

int window_run(const struct probe_set *probe_set, const struct segment *segment,
	       struct window_result *result)
{
	const struct window_program *program = &programs[probe_set->links];

	g_mutex_lock(&current.lock);

	int error = load(probe_set->links);

	if (error)
		return error;

	struct wire_window *window = &program->skeleton->bss->window;
	struct links *links = links_new(probe_set->links, probe_set->thread, NULL, 0);
	bool by_hand = notes_by_hand(segment);

	current.links = links;
	current.meter = &window->meter;
	prepare(window, probe_set->discovery, segment, by_hand);
	if (window->compared)
		sleepers_read(probe_set->target, window);
	limiter_prepare(program->limiter, target_pid(probe_set->target), kernel_get()->costs,
			(struct allowance){ 0, WINDOW_COST_S });
	limiter_set_urgent(true);
	error = probe_set_attach(probe_set, links, program->skeleton->progs.on_call, LINK_AT_POINT,
				 PROBE_CALLS);
	if (!error) {
		double start_s = clock_now_s();

		stay_open(program, probe_set->target);
		result->open_s = clock_now_s() - start_s;
		error = probe_set_image_lives(probe_set) ? links_check(links) : -ESRCH;
	}
	links_detach(links);
	limiter_set_urgent(false);
	result->cost_s = window->meter.spent_ns / 1e9;
	result->comparison = by_hand || !notes_by_hand(segment) ? window->comparison
								: (struct wire_comparison){ 0 };
	memcpy(result->calls, window->meter.calls, sizeof(result->calls));
	return error;
}

void window_finish(struct window_result *result)
{
	if (current.links) {
		result->keeper_cpu_s = links_close(g_steal_pointer(&current.links));
		result->transit_cost_s = current.meter->unarmed_ns / 1e9;
	}
	g_mutex_unlock(&current.lock);
}

int64_t window_count_own_hits(enum link_kind kind, int file, const GArray *points,
			      void (*work)(void *context), void *context)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&current.lock);
	const struct window_program *program = &programs[kind];
	int error = load(kind);

	if (error)
		return error;

	struct wire_window *window = &program->skeleton->bss->window;
	struct links *links = links_new(kind, getpid(), NULL, 0);

	prepare(window, NULL, NULL, false);
	/* The hits cost nothing here, but a share makes each read the clock, as in the tracer. */
	limiter_prepare(program->limiter, getpid(), (struct hit_costs){ 0 },
			(struct allowance){ 1, 1 });
	error = links_add(links, program->skeleton->progs.on_call, LINK_AT_POINT, file, points);
	if (!error) {
		limiter_arm(program->limiter);
		work(context);
		limiter_disarm(program->limiter);
		error = links_check(links);
	}
	links_close(links);
	return error ? error : (int64_t)window->meter.calls[0];
}
