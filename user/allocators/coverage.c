#include "allocators/coverage.h"

#include <string.h>

#include "base/text.h"

/* A process could load allocators for ever, each with its warning. */
enum { MAX_KNOWN = 64 };

struct known {
	struct discovery *discovery; /* holds the instance */
	const struct allocator_instance *instance;
	bool called;
	bool probed;
};

struct coverage {
	GArray *known; /* struct known */
	struct discovery *latest;
	bool has_read_mappings; /* some discovery did, while the process ran */
	bool was_probed;
};

static void clear_known(void *data)
{
	discovery_unref(((struct known *)data)->discovery);
}

struct coverage *coverage_new(void)
{
	struct coverage *coverage = g_new0(struct coverage, 1);

	coverage->known = g_array_new(false, false, sizeof(struct known));
	g_array_set_clear_func(coverage->known, clear_known);
	return coverage;
}

void coverage_free(struct coverage *coverage)
{
	g_array_unref(coverage->known);
	discovery_unref(coverage->latest);
	g_free(coverage);
}

static struct known *known_at(const struct coverage *coverage, guint index)
{
	return &g_array_index(coverage->known, struct known, index);
}

static bool is_in_file(const struct allocator_instance *instance, const char *name,
		       const char *path)
{
	char clean[sizeof(((struct heap *)NULL)->path)];

	text_copy(clean, sizeof(clean), instance->code.path, -1);
	return strcmp(name, families[instance->implementation->family].name) == 0 &&
	       strcmp(path, clean) == 0;
}

static bool is_unrecognised(const struct allocator_instance *instance)
{
	return instance->implementation->obstacle == OBSTACLE_UNRECOGNISED;
}

/* Adds the allocator if it is new. Returns NULL if there is no room. */
static struct known *learn(struct coverage *coverage, struct discovery *discovery,
			   const struct allocator_instance *instance)
{
	for (guint i = 0; i < coverage->known->len; i++) {
		const struct allocator_instance *old = known_at(coverage, i)->instance;

		/* The heap reader may come upon a new library before discovery does. */
		if (instance_equals(old, instance) ||
		    (is_unrecognised(old) &&
		     is_in_file(instance, families[old->implementation->family].name,
				old->code.path)))
			return known_at(coverage, i);
	}
	if (coverage->known->len == MAX_KNOWN)
		return NULL;
	g_array_append_vals(
		coverage->known,
		&(struct known){ .discovery = discovery_ref(discovery), .instance = instance }, 1);
	return known_at(coverage, coverage->known->len - 1);
}

struct discovery *coverage_latest(const struct coverage *coverage)
{
	return coverage->latest;
}

bool coverage_was_probed(const struct coverage *coverage)
{
	return coverage->was_probed;
}

void coverage_add_discovery(struct coverage *coverage, struct discovery *discovery)
{
	if (!discovery->error) {
		discovery_unref(coverage->latest);
		coverage->latest = discovery_ref(discovery);
		coverage->has_read_mappings |= discovery->from_mappings;
	}
	for (guint i = 0; i < discovery->instances->len; i++) {
		const struct allocator_instance *instance = discovery_instance(discovery, i);
		struct known *known = learn(coverage, discovery, instance);

		/* A library loaded since may call an allocator that was idle. */
		if (known &&
		    (is_unrecognised(known->instance) ||
		     instance->bypassed > known->instance->bypassed ||
		     (known->instance->use == ALLOCATOR_IDLE && instance->use != ALLOCATOR_IDLE))) {
			discovery_unref(known->discovery);
			known->discovery = discovery_ref(discovery);
			known->instance = instance;
		}
	}
}

static void note_called(struct coverage *coverage, struct discovery *discovery,
			const struct allocator_instance *instance)
{
	struct known *known = learn(coverage, discovery, instance);

	if (known)
		known->called = true;
}

void coverage_add_calls(struct coverage *coverage, struct discovery *discovery,
			const uint64_t calls[WIRE_MAX_ALLOCATORS])
{
	for (guint i = 0; i < MIN(discovery->instances->len, WIRE_MAX_ALLOCATORS); i++) {
		if (calls[i])
			note_called(coverage, discovery, discovery_instance(discovery, i));
	}
}

void coverage_move_calls(struct coverage *coverage, struct coverage *from)
{
	for (guint i = 0; i < from->known->len; i++)
		note_called(coverage, known_at(from, i)->discovery, known_at(from, i)->instance);
	g_array_set_size(from->known, 0);
}

void coverage_set_probed(struct coverage *coverage, struct discovery *discovery,
			 unsigned allocator_bits)
{
	coverage->was_probed = true;
	for (guint i = 0; i < MIN(discovery->instances->len, WIRE_MAX_ALLOCATORS); i++) {
		struct known *known = learn(coverage, discovery, discovery_instance(discovery, i));

		if (known)
			known->probed = allocator_bits >> i & 1;
	}
}

#define ARROW_POOL "ARROW_DEFAULT_MEMORY_POOL"

static bool is_arrows(const struct allocator_instance *instance)
{
	return strstr(instance->code.path, "/libarrow.so") != NULL;
}

const char *coverage_switched_off_by(const struct allocator_instance *instance)
{
	return is_arrows(instance) && !g_strcmp0(g_getenv(ARROW_POOL), "system") ? ARROW_POOL
		       "=system"
										 : NULL;
}

static enum allocator_use judge_use(const struct coverage *coverage, const struct known *known,
				    const struct process *process)
{
	if (known->called)
		return ALLOCATOR_SERVING;
	if (process->source != SOURCE_PROBES || !known->probed ||
	    known->instance->use != ALLOCATOR_USE_UNKNOWN)
		return known->instance->use;
	/* A tracer has seen every call since it began, and all went to other allocators. */
	for (guint i = 0; i < coverage->known->len; i++) {
		if (known_at(coverage, i)->called)
			return ALLOCATOR_IDLE;
	}
	return ALLOCATOR_USE_UNKNOWN;
}

static const char WRAPPED_SHARE[] = "jemalloc ";

static bool has_wrapped_share(const struct process *process,
			      const struct allocator_instance *instance)
{
	g_autofree char *name = g_strconcat(WRAPPED_SHARE, instance->implementation->prefix, NULL);

	for (guint i = 0; i < process->shares->len; i++) {
		if (strcmp(g_array_index(process->shares, struct share, i).name, name) == 0)
			return instance->implementation->family == FAMILY_JEMALLOC;
	}
	return false;
}

/* The shares that the program named itself, each of which may stand for one bundled allocator. */
static int count_own_shares(const struct process *process)
{
	int count = 0;

	for (guint i = 0; i < process->shares->len; i++) {
		const char *name = g_array_index(process->shares, struct share, i).name;

		count += strcmp(name, "malloc") != 0 && !g_str_has_prefix(name, WRAPPED_SHARE);
	}
	return count;
}

static bool is_covered(const struct known *known, const struct process *process, int *own_shares)
{
	const struct allocator_instance *instance = known->instance;

	if (known->probed || instance->behind_shim || has_wrapped_share(process, instance))
		return true;
	if (!*own_shares || instance->use == ALLOCATOR_IDLE || instance->implementation->has_malloc)
		return false;
	--*own_shares;
	return true;
}

const struct allocator_instance *coverage_instance(const struct coverage *coverage, guint index)
{
	return known_at(coverage, index)->instance;
}

const char *coverage_remedy(const struct allocator_instance *instance,
			    const struct segment *segment)
{
	if (is_arrows(instance) && !coverage_switched_off_by(instance))
		return "set " ARROW_POOL "=system, which has Arrow call malloc instead";
	if (instance_is_library(instance) && instance->serves_malloc)
		return "preload the shim, first in LD_PRELOAD, as 'accountd run' does";
	if (instance_is_library(instance))
		return "have the program call plain malloc and free, which the shim sees";
	if (instance->implementation->family == FAMILY_GLIBC)
		return "link the program with the shared libc, whose malloc a preloaded shim sees";
	if (segment && !segment_info(segment)->preloaded)
		return "have it report its blocks to the libaccountd.a that is linked, through the "
		       "wrappers, the Rust crate or accountd.h";
	if (!instance_has_entries(instance) &&
	    instance->implementation->obstacle == OBSTACLE_STRIPPED)
		return "link it with libaccountd.a, or give it symbols or a debug file so that "
		       "'accountd --pid' can probe it";
	if (segment && instance_has_entries(instance) && segment_info(segment)->injected)
		return "leave out --inject so that probes can count it, or link it with "
		       "libaccountd.a";
	if (segment && instance_has_entries(instance))
		return "link it with libaccountd.a, or run it without the shim so that 'accountd "
		       "--pid' can probe it";
	return "link it with libaccountd.a, since a preloaded shim cannot reach it";
}

/* The heap reader needs neither symbols nor strings, so it may find what discovery did not. */
static void note_heap(struct coverage *coverage, const struct process *process,
		      const struct heap *heap)
{
	bool in_use = heap->allocator_bytes > COVERAGE_IDLE_HEAP_BYTES, is_new = true;

	for (guint i = 0; i < coverage->known->len; i++) {
		struct known *known = known_at(coverage, i);
		const struct allocator_instance *instance = known->instance;

		if (is_in_file(instance, heap->name, heap->path)) {
			known->called |= in_use;
			is_new = false;
		}
	}
	/* The loader's list names a file by another path than the heap reader does. */
	is_new = is_new && coverage->has_read_mappings;
	for (int family = 0; is_new && family < FAMILY_COUNT; family++) {
		if (strcmp(heap->name, families[family].name) != 0)
			continue;

		struct discovery *found =
			discovery_of_heap(coverage->latest, process->segment, family, heap->path);
		struct known *known = learn(coverage, found, discovery_instance(found, 0));

		if (known)
			known->called = in_use;
		discovery_unref(found);
	}
}

void coverage_list(struct coverage *coverage, const struct process *process, GArray *allocators)
{
	int own_shares = count_own_shares(process);

	for (guint i = 0; i < process->heaps->len; i++)
		note_heap(coverage, process, &g_array_index(process->heaps, struct heap, i));
	g_array_set_size(allocators, 0);
	for (guint i = 0; i < coverage->known->len; i++) {
		const struct known *known = known_at(coverage, i);
		const struct implementation *implementation = known->instance->implementation;
		struct allocator allocator = { .use = judge_use(coverage, known, process),
					       .covered = is_covered(known, process, &own_shares) };

		g_strlcpy(allocator.name, families[implementation->family].name,
			  sizeof(allocator.name));
		text_copy(allocator.prefix, sizeof(allocator.prefix), implementation->prefix, -1);
		text_copy(allocator.settings_prefix, sizeof(allocator.settings_prefix),
			  known->instance->module->settings_prefix, -1);
		text_copy(allocator.path, sizeof(allocator.path), known->instance->code.path, -1);
		g_array_append_val(allocators, allocator);
	}
}
