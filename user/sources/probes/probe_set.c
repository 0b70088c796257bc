#include "sources/probes/probe_set.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <unistd.h>

static bool thread_lives(const struct target *target, pid_t thread)
{
	g_autofree char *name = g_strdup_printf("task/%d/statm", thread);
	g_autofree char *sizes = NULL;

	/* A thread that is ending releases its memory first, and then reports a size of 0. */
	return target_read_proc(target, name, &sizes) == 0 && sizes[0] != '0';
}

static const struct mapping *find_code(const GArray *maps, uint64_t start)
{
	const struct mapping *mapping = target_find_mapping(maps, start);

	return mapping && mapping->start == start && mapping->executable ? mapping : NULL;
}

static int fail(struct probe_set *probe_set, int error, const char *what)
{
	if (error != -ESRCH)
		probe_set->failure =
			g_strdup_printf("%s cannot be read (%s)%s", what, g_strerror(-error),
					geteuid() ? ": run as root" : "");
	return error;
}

static int add_allocator(struct probe_set *probe_set, const GArray *maps, guint index)
{
	const struct allocator_instance *instance = discovery_instance(probe_set->discovery, index);
	const struct mapping *code = find_code(maps, instance->code.start);
	struct probed_allocator *allocator = &probe_set->allocators[index];

	if (!code || code->inode != instance->code.inode)
		return -ESTALE;
	allocator->instance = instance;
	allocator->file = target_open_mapping(probe_set->target, code);
	if (allocator->file < 0)
		return fail(probe_set, allocator->file, code->path);
	probe_set->allocator_bits |= 1U << index;
	allocator->file_base = code->start - code->offset;

	const GArray *points = points_get(instance->implementation, allocator->file);

	allocator->points = points ? g_array_ref((GArray *)points) : NULL;
	return points && points->len ? 0 : fail(probe_set, -ENOEXEC, code->path);
}

static int add_allocators(struct probe_set *probe_set)
{
	const struct discovery *discovery = probe_set->discovery;
	g_autoptr(GArray) maps = NULL;
	int error = target_read_maps(probe_set->target, &maps);

	if (error)
		return fail(probe_set, error, "its list of mappings");
	if (discovery->shim_code.end && !find_code(maps, discovery->shim_code.start))
		return -ESTALE;
	for (guint i = 0; !error && i < MIN(discovery->instances->len, WIRE_MAX_ALLOCATORS); i++) {
		const struct allocator_instance *instance = discovery_instance(discovery, i);

		/* Each perf link prolongs the detaching, so none is spent on an idle allocator. */
		if (instance_has_entries(instance) &&
		    (probe_set->links == LINKS_MULTI || instance->use != ALLOCATOR_IDLE))
			error = add_allocator(probe_set, maps, i);
	}
	if (error || probe_set->allocator_bits)
		return error;
	probe_set->failure = g_strdup(discovery->instances->len
					      ? "none of its allocators has entry points that can "
						"be probed: 'accountd doctor --pid' says why"
					      : "no known allocator was found in its files");
	return -ENOENT;
}

/* Before glibc 2.34, threads have a library of their own. */
static bool is_libc(const struct mapping *code)
{
	return g_regex_match_simple("/(libc|libpthread|ld-musl[^/]*)(-[.0-9]+)?\\.so[.0-9]*$",
				    code->path, G_REGEX_RAW, 0);
}

static int add_mapping_calls(struct probe_set *probe_set, const struct mapping *code)
{
	int index = __builtin_popcount(probe_set->allocator_bits);
	int file = target_open_mapping(probe_set->target, code);

	if (file < 0)
		return fail(probe_set, file, code->path);

	g_autoptr(GArray) points = points_of_mapping_calls(file);

	if (!points->len || index == WIRE_MAX_ALLOCATORS) {
		close(file);
		return 0;
	}
	probe_set->allocators[index] = (struct probed_allocator){ NULL, file, g_array_ref(points),
								  code->start - code->offset };
	probe_set->allocator_bits |= 1U << index;
	return 0;
}

static int add_libc(struct probe_set *probe_set)
{
	const struct mapping *program = NULL;
	g_autoptr(GArray) maps = NULL;
	int error = target_read_maps(probe_set->target, &maps);

	if (error)
		return fail(probe_set, error, "its list of mappings");
	for (guint i = 0; !error && i < maps->len; i++) {
		const struct mapping *code = &g_array_index(maps, struct mapping, i);

		if (!code->executable || !code->inode)
			continue;
		program = program ?: code;
		if (!is_libc(code))
			continue;
		error = add_mapping_calls(probe_set, code);
		if (!strstr(code->path, "/libpthread"))
			probe_set->libc_code = (struct wire_range){ code->start, code->end };
	}
	if (!error && !probe_set->allocator_bits && program)
		error = add_mapping_calls(probe_set, program);
	if (error || probe_set->allocator_bits)
		return error;
	probe_set->failure = g_strdup("it has no C library with a symbol for mmap");
	return -ENOENT;
}

static int begin(struct probe_set *probe_set, struct target *target,
		 const struct discovery *discovery, enum link_kind links)
{
	*probe_set = (struct probe_set){ .target = target,
					 .discovery = discovery,
					 .thread = target_thread(target) };
	probe_set->links = probe_set->thread == target_pid(target) ? links : LINKS_PERF;
	probe_set->maps_fd = target_open_proc(target, "maps");
	return probe_set->maps_fd < 0 ? fail(probe_set, probe_set->maps_fd, "its list of mappings")
				      : 0;
}

int probe_set_open(struct probe_set *probe_set, struct target *target,
		   const struct discovery *discovery, enum link_kind links)
{
	return begin(probe_set, target, discovery, links) ?: add_allocators(probe_set);
}

int probe_set_open_mappings(struct probe_set *probe_set, struct target *target,
			    enum link_kind links)
{
	return begin(probe_set, target, NULL, links) ?: add_libc(probe_set);
}

static bool is_probed(const struct probe_set *probe_set, int index)
{
	return probe_set->allocator_bits >> index & 1;
}

void probe_set_close(struct probe_set *probe_set)
{
	for (int i = 0; i < WIRE_MAX_ALLOCATORS; i++) {
		if (is_probed(probe_set, i))
			close(probe_set->allocators[i].file);
		g_clear_pointer(&probe_set->allocators[i].points, g_array_unref);
	}
	if (probe_set->maps_fd >= 0)
		close(probe_set->maps_fd);
	g_free(probe_set->failure);
}

static unsigned kinds_of(union wire_probe probe)
{
	if (probe.effect == WIRE_RETURN)
		return PROBE_THROWING_RETURNS;
	if (probe.effect == WIRE_FORK)
		return PROBE_FORKS;
	if (probe.effect == WIRE_FREE || probe.flags & WIRE_THROWS)
		return PROBE_CALLS;
	return PROBE_CALLS | PROBE_PLAIN_RESULTS;
}

static GArray *choose_points(const struct probe_set *probe_set, int index, unsigned kinds,
			     bool busy)
{
	const struct probed_allocator *allocator = &probe_set->allocators[index];
	GArray *chosen = g_array_new(false, false, sizeof(struct point));

	for (guint i = 0; is_probed(probe_set, index) && i < allocator->points->len; i++) {
		struct point point = g_array_index(allocator->points, struct point, i);
		bool is_busy = point.probe.flags & WIRE_COMMON &&
			       allocator->instance->use != ALLOCATOR_IDLE;

		point.probe.allocator = index;
		if (kinds_of(point.probe) & kinds && is_busy == busy)
			g_array_append_val(chosen, point);
	}
	return chosen;
}

/* Attaching and detaching take time, so the busiest probes are attached last and detached first. */
int probe_set_attach(const struct probe_set *probe_set, struct links *links,
		     const struct bpf_program *program, enum link_moment moment, unsigned kinds)
{
	/* The kernel takes a bare pid, which must be the target's before and after. */
	int error = probe_set_thread_lives(probe_set) ? 0 : -ESRCH;

	for (int busy = 0; busy < 2; busy++) {
		for (int i = 0; !error && i < WIRE_MAX_ALLOCATORS; i++) {
			g_autoptr(GArray) chosen = choose_points(probe_set, i, kinds, busy);

			error = links_add(links, program, moment, probe_set->allocators[i].file,
					  chosen);
		}
	}
	return probe_set_thread_lives(probe_set) ? error : -ESRCH;
}

/* The descriptor is bound to the memory that the process had when it was opened. */
bool probe_set_image_lives(const struct probe_set *probe_set)
{
	char first;

	return pread(probe_set->maps_fd, &first, 1, 0) == 1;
}

bool probe_set_thread_lives(const struct probe_set *probe_set)
{
	return thread_lives(probe_set->target, probe_set->thread);
}

bool probe_set_process_lives(const struct probe_set *probe_set)
{
	return thread_lives(probe_set->target, target_thread(probe_set->target));
}

static bool holds_breakpoint(const struct probe_set *probe_set,
			     const struct probed_allocator *allocator)
{
	const struct point *first = &g_array_index(allocator->points, struct point, 0);
	struct breakpoint found;

	return target_read(probe_set->target, allocator->file_base + first->offset, found.bytes,
			   code_breakpoint.length) == (ssize_t)code_breakpoint.length &&
	       memcmp(found.bytes, code_breakpoint.bytes, code_breakpoint.length) == 0;
}

bool probe_set_breakpoints_remain(const struct probe_set *probe_set)
{
	for (int i = 0; i < WIRE_MAX_ALLOCATORS; i++) {
		if (is_probed(probe_set, i) &&
		    !holds_breakpoint(probe_set, &probe_set->allocators[i]))
			return false;
	}
	return true;
}

char *probe_set_explain(const struct probe_set *probe_set, int error)
{
	if (probe_set->failure)
		return g_strdup(probe_set->failure);
	if (error == -ESRCH)
		return g_strdup("the process, its program or the thread to attach through ended as "
				"probes were being attached");
	if (error == -ESTALE)
		return g_strdup("the process changed its libraries as probes were being attached");
	if (error == -EINTR)
		return g_strdup(
			"the probes were detached because accountd was stopped: attach again");
	if (error == -EACCES && probe_set->links == LINKS_PERF &&
	    !kernel_has_capability(CAP_SYS_ADMIN))
		return g_strdup_printf(
			"%s, and perf events were refused: give accountd CAP_SYS_ADMIN",
			probe_set_why_slow(probe_set));
	return kernel_explain_errno(error);
}

const char *probe_set_why_slow(const struct probe_set *probe_set)
{
	return probe_set->thread != target_pid(probe_set->target)
		       ? "its first thread has ended, which rules out uprobe_multi"
		       : kernel_get()->why_slow;
}
