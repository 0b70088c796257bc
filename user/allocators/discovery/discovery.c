#include "allocators/discovery/discovery.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct discovery_scan {
	struct discovery *discovery;
	const struct target *target;
	const struct segment *segment; /* or NULL */
	unsigned imported_families, needed_families;
	uint64_t malloc_slot; /* in the target, or 0 */
};

/* The error is that of opening the file, or 0 if another file now has its path. */
static void add_unread_file(struct discovery *discovery, const struct mapping *code, int error)
{
	struct searched_file file = { code->start, code->end, NULL };

	/* Code that a program generates lives in anonymous files, which hold no allocator. */
	if (g_str_has_prefix(code->path, "/memfd:"))
		return;
	if (code->deleted || (error == -ENOENT && code->path[0] == '/'))
		file.problem = g_strdup_printf("%s is deleted", code->path);
	else if (error)
		file.problem =
			g_strdup_printf("%s cannot be opened (%s)", code->path, g_strerror(-error));
	else
		file.problem =
			g_strdup_printf("%s is no longer the file that was loaded", code->path);
	g_array_append_val(discovery->files, file);
	if (!discovery->unread_path)
		discovery->unread_path = g_strdup(code->path);
}

/* Takes over the module. */
static void add_file(struct discovery_scan *scan, struct module *module, const struct mapping *code)
{
	struct discovery *discovery = scan->discovery;

	g_array_append_vals(discovery->files,
			    &(struct searched_file){ code->start, code->end, NULL }, 1);
	scan->imported_families |= module->imported_families;
	scan->needed_families |= module->needed_families;
	if (module->is_shim && !discovery->shim_code.end)
		discovery->shim_code = (struct wire_range){ code->start, code->end };
	if (module->exports_malloc && !module->is_shim && !module->implementations->len &&
	    !discovery->foreign_malloc_path) {
		discovery->foreign_malloc_path = g_strdup(code->path);
		discovery->foreign_code = (struct wire_range){ code->start, code->end };
	}
	for (guint i = 0; i < module->implementations->len; i++) {
		struct allocator_instance instance = {
			.module = g_atomic_rc_box_acquire(module),
			.implementation =
				&g_array_index(module->implementations, struct implementation, i),
			.code = *code,
		};

		instance.code.path = g_strdup(code->path);
		g_array_append_val(discovery->instances, instance);
	}
	module_unref(module);
}

static bool is_file_code(const struct mapping *mapping)
{
	return mapping->executable && !mapping->shared && mapping->inode && mapping->path[0] == '/';
}

static int add_mapping(struct discovery_scan *scan, const struct mapping *code)
{
	int fd = target_open_mapping(scan->target, code);

	if (fd < 0) {
		add_unread_file(scan->discovery, code, fd);
		return fd;
	}

	struct module *module = elf_cache_get(&module_analysis, scan->target, fd, code->path);

	if (module && module->malloc_slot && !scan->malloc_slot)
		scan->malloc_slot = code->start - code->offset + module->malloc_slot;
	if (module)
		add_file(scan, module, code);
	return 0;
}

/* dlmopen() maps the same code of the same file again. */
static bool is_second_libc(const struct discovery *discovery, const struct mapping *code)
{
	for (guint i = 0; i < discovery->instances->len; i++) {
		const struct allocator_instance *known = discovery_instance(discovery, i);

		if (known->implementation->family == FAMILY_GLIBC &&
		    known->code.inode == code->inode && known->code.device == code->device &&
		    known->code.offset == code->offset)
			return true;
	}
	return false;
}

static int add_mappings(struct discovery_scan *scan)
{
	g_autoptr(GArray) maps = NULL;
	int error = target_read_maps(scan->target, &maps);
	const struct mapping *last = NULL;

	for (guint i = 0; !error && i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);

		if (!is_file_code(mapping))
			continue;
		if (is_second_libc(scan->discovery, mapping)) {
			scan->discovery->has_second_libc = true;
			continue;
		}
		if (last && last->inode == mapping->inode && last->device == mapping->device)
			continue;
		last = mapping;
		if (add_mapping(scan, mapping) && !target_alive(scan->target))
			return -ESRCH;
	}
	/* A process that is ending has no maps, or loses them while they are read. */
	return error ? error : last && target_alive(scan->target) ? 0 : -ESRCH;
}

/* The loader keeps a path as it was given, links and all. The heap reader has the kernel's. */
static char *kernels_path(const struct target *target, const char *path)
{
	int fd = target_open_path(target, path);

	if (fd < 0)
		return NULL;

	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
	char *found = g_file_read_link(link, NULL);

	close(fd);
	return found;
}

static void add_loaded_module(struct discovery_scan *scan, struct loaded_module *listed)
{
	struct mapping code = { .start = listed->start, .end = listed->end, .path = listed->path };
	struct module *module = elf_cache_get_loaded(&module_analysis, scan->target, listed);

	if (module) {
		g_autofree char *path = module->implementations->len
						? kernels_path(scan->target, listed->path)
						: NULL;

		code.path = path ?: code.path;
		add_file(scan, module, &code);
		return;
	}

	int fd = target_open_path(scan->target, listed->path);

	add_unread_file(scan->discovery, &code, MIN(fd, 0));
	if (fd >= 0)
		close(fd);
}

static int add_loaded_modules(struct discovery_scan *scan, const struct segment *segment)
{
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct loaded_module));
	int error = segment_read_modules(segment, list);

	for (guint i = 0; !error && i < list->len; i++) {
		struct loaded_module *listed = &g_array_index(list, struct loaded_module, i);

		/* The vDSO has a name and no file. */
		if (strchr(listed->path, '/'))
			add_loaded_module(scan, listed);
	}
	return error;
}

/*
 * Returns the allocator whose code holds an address. If none does (the address is a wrapper's, or
 * is unknown), it returns the first allocator that replaces malloc, since the loader searches libc
 * last.
 */
static const struct allocator_instance *malloc_owner(const struct discovery *discovery,
						     uint64_t address)
{
	const struct allocator_instance *likeliest = NULL;

	for (guint i = 0; i < discovery->instances->len; i++) {
		const struct allocator_instance *instance = discovery_instance(discovery, i);
		bool is_glibc = instance->implementation->family == FAMILY_GLIBC;

		if (!instance->implementation->has_malloc && !is_glibc)
			continue;
		if (address >= instance->code.start && address < instance->code.end)
			return instance;
		if (!likeliest || (!is_glibc && likeliest->implementation->family == FAMILY_GLIBC))
			likeliest = instance;
	}
	return likeliest;
}

/* An allocator that does not serve malloc is idle if nothing could call it by another name. */
static bool may_be_called(const struct discovery_scan *scan,
			  const struct allocator_instance *instance)
{
	const struct implementation *implementation = instance->implementation;

	if (implementation->has_malloc)
		return scan->imported_families >> implementation->family & 1;
	return implementation->referenced;
}

/* A library that was loaded late, though no module links to it, is there to be called by dlsym().
 */
static bool was_opened(const struct discovery_scan *scan, const struct allocator_instance *instance)
{
	enum family_id family = instance->implementation->family;
	const char *name = strrchr(instance->code.path, '/');

	if (!scan->segment || !name || !module_is_library_of(name + 1, family) ||
	    scan->needed_families >> family & 1)
		return false;

	g_autoptr(GArray) list = segment_list_modules(scan->segment);

	for (guint i = 0; i < list->len; i++) {
		const struct loaded_module *listed = &g_array_index(list, struct loaded_module, i);

		if (listed->only_loaded && listed->start < instance->code.end &&
		    instance->code.start < listed->end)
			return true;
	}
	return false;
}

/* Also true if the environment cannot be read. */
static bool may_have_chosen_mimalloc(const struct target *target)
{
	int fd = target_open_proc(target, "environ");
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	g_autofree char *entry = NULL;
	bool chosen = !file;
	size_t room = 0;

	while (!chosen && getdelim(&entry, &room, '\0', file) > 0)
		chosen = g_str_has_prefix(entry, "PYTHONMALLOC=mimalloc");
	if (file)
		fclose(file);
	else if (fd >= 0)
		close(fd);
	return chosen;
}

/* CPython has a mimalloc from 3.13 on. With the GIL, it uses that only if PYTHONMALLOC says so. */
static bool is_pythons_unused(const struct discovery_scan *scan,
			      const struct allocator_instance *instance,
			      const struct segment_info *shim)
{
	return instance->implementation->family == FAMILY_MIMALLOC &&
	       !instance->implementation->has_malloc && instance->module->is_python_with_gil &&
	       !(shim && !shim->injected ? shim->python_mimalloc
					 : may_have_chosen_mimalloc(scan->target));
}

/* Finds the allocator that serves malloc, from the address that the loader gave libc for it. */
static const struct allocator_instance *find_serving(const struct discovery_scan *scan)
{
	struct discovery *discovery = scan->discovery;
	uint64_t bound = 0;

	if (scan->malloc_slot)
		target_read(scan->target, scan->malloc_slot, &bound, sizeof(bound));

	const struct allocator_instance *serving = malloc_owner(discovery, bound);

	if (serving && bound >= serving->code.start && bound < serving->code.end)
		g_clear_pointer(&discovery->foreign_malloc_path, g_free);
	else if (bound && !discovery->foreign_malloc_path)
		discovery->foreign_malloc_path = g_strdup(discovery->unread_path);
	return serving;
}

static void decide_use(struct discovery_scan *scan, const struct segment_info *shim)
{
	struct discovery *discovery = scan->discovery;
	bool preloaded = shim && shim->preloaded;
	const struct allocator_instance *behind =
		preloaded ? malloc_owner(discovery, shim->next_malloc) : NULL;
	const struct allocator_instance *serving =
		preloaded && !shim->bypassed ? behind : find_serving(scan);

	for (guint i = 0; i < discovery->instances->len; i++) {
		struct allocator_instance *instance =
			&g_array_index(discovery->instances, struct allocator_instance, i);

		instance->behind_shim = behind && instance == behind;
		instance->bypassed = instance->behind_shim && may_be_called(scan, instance) &&
				     instance->implementation->has_malloc &&
				     instance->implementation->family != FAMILY_JEMALLOC;
		instance->serves_malloc = serving && instance == serving;
		if (instance->serves_malloc)
			instance->use = discovery->foreign_malloc_path ? ALLOCATOR_USE_UNKNOWN
								       : ALLOCATOR_SERVING;
		else if (!(may_be_called(scan, instance) || was_opened(scan, instance)) ||
			 is_pythons_unused(scan, instance, shim))
			instance->use = ALLOCATOR_IDLE;
	}
}

static void clear_instance(void *data)
{
	struct allocator_instance *instance = data;

	module_unref(instance->module);
	g_free(instance->code.path);
}

static void clear_file(void *data)
{
	g_free(((struct searched_file *)data)->problem);
}

static struct discovery_scan begin(const struct target *target)
{
	struct discovery *discovery = g_atomic_rc_box_new0(struct discovery);

	discovery->instances = g_array_new(false, false, sizeof(struct allocator_instance));
	g_array_set_clear_func(discovery->instances, clear_instance);
	discovery->files = g_array_new(false, false, sizeof(struct searched_file));
	g_array_set_clear_func(discovery->files, clear_file);
	return (struct discovery_scan){ .discovery = discovery, .target = target };
}

struct discovery *discovery_run(const struct target *target, const struct segment *segment)
{
	struct discovery_scan scan = begin(target);
	int error = target_alive(target) ? add_mappings(&scan) : -ESRCH;

	scan.discovery->from_mappings = true;
	if (error) {
		discovery_unref(scan.discovery);
		scan = begin(target);
	}
	if (error && segment)
		error = add_loaded_modules(&scan, segment);
	scan.discovery->error = error;
	scan.segment = segment;
	decide_use(&scan, segment ? segment_info(segment) : NULL);
	return scan.discovery;
}

struct discovery *discovery_of_heap(const struct discovery *latest, const struct segment *segment,
				    enum family_id family, const char *path)
{
	struct discovery_scan scan = begin(NULL);
	const struct segment_info *shim = segment ? segment_info(segment) : NULL;
	bool has_malloc = g_strcmp0(path, latest->foreign_malloc_path) == 0;

	add_file(&scan, module_of_unrecognised(family, has_malloc),
		 &(struct mapping){ .path = (char *)path });

	struct allocator_instance *instance =
		&g_array_index(scan.discovery->instances, struct allocator_instance, 0);

	instance->serves_malloc = has_malloc;
	instance->behind_shim = has_malloc && shim && shim->preloaded && !shim->bypassed &&
				shim->next_malloc >= latest->foreign_code.start &&
				shim->next_malloc < latest->foreign_code.end;
	return scan.discovery;
}

struct discovery *discovery_ref(struct discovery *discovery)
{
	return g_atomic_rc_box_acquire(discovery);
}

static void clear_discovery(void *data)
{
	struct discovery *discovery = data;

	g_array_unref(discovery->instances);
	g_free(discovery->foreign_malloc_path);
	g_array_unref(discovery->files);
	g_free(discovery->unread_path);
}

void discovery_unref(struct discovery *discovery)
{
	if (discovery)
		g_atomic_rc_box_release_full(discovery, clear_discovery);
}

bool instance_equals(const struct allocator_instance *a, const struct allocator_instance *b)
{
	return a->implementation->family == b->implementation->family &&
	       strcmp(a->implementation->prefix, b->implementation->prefix) == 0 &&
	       a->code.start < b->code.end && b->code.start < a->code.end;
}

bool instance_is_in_program(const struct allocator_instance *instance)
{
	const char *name = strrchr(instance->code.path, '/');

	return !name || !strstr(name, ".so");
}

bool instance_is_library(const struct allocator_instance *instance)
{
	return instance->implementation->has_malloc && !instance_is_in_program(instance);
}
