#include "sources/probes/probe_set.h"

#include <errno.h>
#include <unistd.h>

static bool thread_lives(const struct target *target, pid_t thread)
{
	g_autofree char *name = g_strdup_printf("task/%d/statm", thread);
	g_autofree char *sizes = NULL;

	/* A thread that is ending gives up the memory first. */
	return target_read_proc(target, name, &sizes) == 0 && sizes[0] != '0';
}

static const struct mapping *find_code(const GArray *maps, uint64_t start)
{
	for (guint i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);

		if (mapping->start == start && mapping->executable)
			return mapping;
	}
	return NULL;
}

static int add_allocator(struct plan *plan, const GArray *maps, guint index)
{
	const struct sighting *sighting = survey_sighting(plan->survey, index);
	const struct mapping *code = find_code(maps, sighting->code.start);
	struct planned_allocator *allocator = &plan->allocators[index];

	if (!code || code->inode != sighting->code.inode)
		return -ESTALE;
	allocator->sighting = sighting;
	allocator->file = target_open_mapping(plan->target, code);
	if (allocator->file < 0)
		return allocator->file;
	plan->allocator_bits |= 1U << index;
	allocator->points = points_get(sighting->implementation, allocator->file);
	return allocator->points && allocator->points->len ? 0 : -ESTALE;
}

static int add_allocators(struct plan *plan)
{
	const struct survey *survey = plan->survey;
	g_autoptr(GArray) maps = NULL;
	int error = target_read_maps(plan->target, &maps);

	if (!error && survey->shim_code.end && !find_code(maps, survey->shim_code.start))
		return -ESTALE;
	for (guint i = 0; !error && i < MIN(survey->sightings->len, WIRE_MAX_ALLOCATORS); i++) {
		const struct sighting *sighting = survey_sighting(survey, i);

		/* Each perf link prolongs the detaching, so none is spent on an idle allocator. */
		if (sighting_has_entries(sighting) &&
		    (plan->links == LINKS_MULTI || sighting->use != ALLOCATOR_IDLE))
			error = add_allocator(plan, maps, i);
	}
	return error || plan->allocator_bits ? error : -ENOENT;
}

int plan_open(struct plan *plan, struct target *target, const struct survey *survey,
	      enum link_kind links)
{
	*plan = (struct plan){ .target = target,
			       .survey = survey,
			       .thread = target_thread(target) };
	plan->links = plan->thread == target_pid(target) ? links : LINKS_PERF;
	plan->maps_fd = target_open_proc(target, "maps");
	return plan->maps_fd < 0 ? plan->maps_fd : add_allocators(plan);
}

static bool is_planned(const struct plan *plan, int index)
{
	return plan->allocator_bits >> index & 1;
}

void plan_close(struct plan *plan)
{
	for (int i = 0; i < WIRE_MAX_ALLOCATORS; i++) {
		if (is_planned(plan, i))
			close(plan->allocators[i].file);
	}
	if (plan->maps_fd >= 0)
		close(plan->maps_fd);
}

static unsigned kinds_of(union wire_probe probe)
{
	if (probe.effect == WIRE_RETURN)
		return PLAN_THROWING_RETURNS;
	if (probe.effect == WIRE_FORK)
		return PLAN_FORKS;
	if (probe.effect == WIRE_FREE || probe.flags & WIRE_THROWS)
		return PLAN_CALLS;
	return PLAN_CALLS | PLAN_PLAIN_RESULTS;
}

static GArray *choose_points(const struct plan *plan, int index, unsigned kinds, bool busy)
{
	const struct planned_allocator *allocator = &plan->allocators[index];
	GArray *chosen = g_array_new(false, false, sizeof(struct point));

	for (guint i = 0; is_planned(plan, index) && i < allocator->points->len; i++) {
		struct point point = g_array_index(allocator->points, struct point, i);
		bool is_busy = point.probe.flags & WIRE_COMMON &&
			       allocator->sighting->use != ALLOCATOR_IDLE;

		point.probe.allocator = index;
		if (kinds_of(point.probe) & kinds && is_busy == busy)
			g_array_append_val(chosen, point);
	}
	return chosen;
}

/* Each probe takes a while to go in and come out, so the busy ones go in last, and out first. */
int plan_attach(const struct plan *plan, struct links *links, const struct bpf_program *program,
		enum link_moment moment, unsigned kinds)
{
	/* The kernel takes a bare pid, which must be the target's before and after. */
	int error = plan_thread_lives(plan) ? 0 : -ESRCH;

	for (int busy = 0; busy < 2; busy++) {
		for (int i = 0; !error && i < WIRE_MAX_ALLOCATORS; i++) {
			g_autoptr(GArray) chosen = choose_points(plan, i, kinds, busy);

			error = links_add(links, program, moment, plan->allocators[i].file, chosen);
		}
	}
	return plan_thread_lives(plan) ? error : -ESRCH;
}

/* The descriptor is bound to the memory that the process had when it was opened. */
bool plan_image_lives(const struct plan *plan)
{
	char first;

	return pread(plan->maps_fd, &first, 1, 0) == 1;
}

bool plan_thread_lives(const struct plan *plan)
{
	return thread_lives(plan->target, plan->thread);
}

bool plan_process_lives(const struct plan *plan)
{
	return thread_lives(plan->target, target_thread(plan->target));
}

static bool holds_breakpoint(const struct plan *plan, const struct planned_allocator *allocator)
{
	const struct mapping *code = &allocator->sighting->code;
	const struct point *first = &g_array_index(allocator->points, struct point, 0);
	uint8_t byte;

	return target_read(plan->target, code->start - code->offset + first->offset, &byte, 1) ==
		       1 &&
	       byte == CODE_BREAKPOINT;
}

bool plan_breakpoints_remain(const struct plan *plan)
{
	for (int i = 0; i < WIRE_MAX_ALLOCATORS; i++) {
		if (is_planned(plan, i) && !holds_breakpoint(plan, &plan->allocators[i]))
			return false;
	}
	return true;
}

char *plan_explain(int error)
{
	if (error == -ESRCH || error == -ESTALE)
		return g_strdup("the process ended, or changed its libraries, as probes were being "
				"attached");
	if (error == -ENOENT)
		return g_strdup("it has no allocator whose entry points are known: keep the "
				"symbols, or install the debug file");
	return kernel_explain(error);
}
