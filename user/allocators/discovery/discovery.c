#include "allocators/discovery/discovery.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "allocators/discovery/shelf.h"

struct surveying {
	struct survey *survey;
	const struct target *target;
	unsigned imported_families;
	uint64_t malloc_slot; /* in the target, or 0 */
};

static void note_file(struct survey *survey, const struct mapping *code, bool read)
{
	struct surveyed_file file = { code->start, code->end, read ? NULL : g_strdup(code->path) };

	g_array_append_val(survey->files, file);
	if (!survey->unread_path)
		survey->unread_path = file.unread_path;
}

static void add_file(struct surveying *surveying, struct catalog *catalog,
		     const struct mapping *code)
{
	struct survey *survey = surveying->survey;

	note_file(survey, code, true);
	surveying->imported_families |= catalog->imported_families;
	if (catalog->is_shim && !survey->shim_code.end)
		survey->shim_code = (struct wire_range){ code->start, code->end };
	if (catalog->exports_malloc && !catalog->is_shim && !catalog->implementations->len &&
	    !survey->foreign_malloc_path)
		survey->foreign_malloc_path = g_strdup(code->path);
	for (guint i = 0; i < catalog->implementations->len; i++) {
		struct sighting sighting = {
			.catalog = catalog_ref(catalog),
			.implementation =
				&g_array_index(catalog->implementations, struct implementation, i),
			.code = *code,
		};

		sighting.code.path = g_strdup(code->path);
		g_array_append_val(survey->sightings, sighting);
	}
}

/* Code that a program generates lives in anonymous files, which hold no allocator. */
static bool is_file_code(const struct mapping *mapping)
{
	return mapping->executable && !mapping->shared && mapping->inode && mapping->path[0] == '/';
}

static int add_mapping(struct surveying *surveying, const struct mapping *code)
{
	int fd = target_open_mapping(surveying->target, code);

	if (fd < 0) {
		if (!g_str_has_prefix(code->path, "/memfd:"))
			note_file(surveying->survey, code, false);
		return fd;
	}

	struct catalog *catalog = shelf_get(fd, surveying->target, code->path);

	close(fd);
	if (!catalog)
		return 0;
	if (catalog->malloc_slot && !surveying->malloc_slot)
		surveying->malloc_slot =
			code->start - code->offset - catalog->code_shift + catalog->malloc_slot;
	add_file(surveying, catalog, code);
	catalog_unref(catalog);
	return 0;
}

static int add_mappings(struct surveying *surveying)
{
	g_autoptr(GArray) maps = NULL;
	int error = target_read_maps(surveying->target, &maps);
	const struct mapping *last = NULL;

	for (guint i = 0; !error && i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);

		if (!is_file_code(mapping) ||
		    (last && last->inode == mapping->inode && last->device == mapping->device))
			continue;
		last = mapping;
		if (add_mapping(surveying, mapping) && !target_alive(surveying->target))
			return -ESRCH;
	}
	/* A process that is ending has no maps, or loses them while they are read. */
	return error ? error : last && target_alive(surveying->target) ? 0 : -ESRCH;
}

static struct catalog *open_module(const struct target *target, const struct segment_module *module)
{
	int fd = target_open_path(target, module->path);

	if (fd < 0)
		return NULL;

	struct catalog *catalog = shelf_get(fd, target, module->path);

	close(fd);
	if (catalog && catalog->build_id && !g_str_has_prefix(catalog->build_id, module->build_id))
		g_clear_pointer(&catalog, catalog_unref);
	return catalog;
}

static void add_module(struct surveying *surveying, struct segment_module *module)
{
	struct mapping code = { .start = module->start, .end = module->end, .path = module->path };
	struct catalog *catalog = shelf_find(module->path, module->build_id);

	if (!catalog && !(catalog = open_module(surveying->target, module))) {
		if (!g_str_has_prefix(module->path, "/memfd:"))
			note_file(surveying->survey, &code, false);
		return;
	}
	add_file(surveying, catalog, &code);
	catalog_unref(catalog);
}

static int add_modules(struct surveying *surveying, const struct segment *segment)
{
	g_autoptr(GArray) modules = g_array_new(false, false, sizeof(struct segment_module));
	int error = segment_read_modules(segment, modules);

	for (guint i = 0; !error && i < modules->len; i++) {
		struct segment_module *module = &g_array_index(modules, struct segment_module, i);

		/* The kernel's own library has a name and no file. */
		if (strchr(module->path, '/'))
			add_module(surveying, module);
	}
	return error;
}

/*
 * The allocator whose malloc is at an address. A wrapper may be there instead, or the address be
 * unknown; then it is the first replacement of malloc, since libc is searched last.
 */
static const struct sighting *malloc_owner(const struct survey *survey, uint64_t address)
{
	const struct sighting *likeliest = NULL;

	for (guint i = 0; i < survey->sightings->len; i++) {
		const struct sighting *sighting = survey_sighting(survey, i);
		bool is_glibc = sighting->implementation->family == FAMILY_GLIBC;

		if (!sighting->implementation->has_malloc && !is_glibc)
			continue;
		if (address >= sighting->code.start && address < sighting->code.end)
			return sighting;
		if (!likeliest || (!is_glibc && likeliest->implementation->family == FAMILY_GLIBC))
			likeliest = sighting;
	}
	return likeliest;
}

/* An allocator that does not serve malloc is idle if nothing could call it by another name. */
static bool may_be_called(const struct surveying *surveying, const struct sighting *sighting)
{
	const struct implementation *implementation = sighting->implementation;

	if (implementation->has_malloc)
		return surveying->imported_families >> implementation->family & 1;
	return implementation->referenced;
}

/* The allocator of the malloc that the loader bound for libc, or the one likely to be behind it. */
static const struct sighting *find_server(const struct surveying *surveying)
{
	struct survey *survey = surveying->survey;
	uint64_t bound = 0;

	if (surveying->malloc_slot)
		target_read(surveying->target, surveying->malloc_slot, &bound, sizeof(bound));

	const struct sighting *server = malloc_owner(survey, bound);

	if (server && bound >= server->code.start && bound < server->code.end)
		g_clear_pointer(&survey->foreign_malloc_path, g_free);
	else if (bound && !survey->foreign_malloc_path)
		survey->foreign_malloc_path = g_strdup(survey->unread_path);
	return server;
}

static void judge_use(struct surveying *surveying, const struct segment_info *shim)
{
	struct survey *survey = surveying->survey;
	bool preloaded = shim && shim->preloaded;
	const struct sighting *behind = preloaded ? malloc_owner(survey, shim->next_malloc) : NULL;
	const struct sighting *server =
		preloaded && !shim->bypassed ? behind : find_server(surveying);

	for (guint i = 0; i < survey->sightings->len; i++) {
		struct sighting *sighting = &g_array_index(survey->sightings, struct sighting, i);

		sighting->behind_shim = behind && sighting == behind;
		sighting->serves_malloc = server && sighting == server;
		if (sighting->serves_malloc)
			sighting->use = survey->foreign_malloc_path ? ALLOCATOR_USE_UNKNOWN
								    : ALLOCATOR_SERVING;
		else if (!may_be_called(surveying, sighting))
			sighting->use = ALLOCATOR_IDLE;
	}
}

static void clear_sighting(void *data)
{
	struct sighting *sighting = data;

	catalog_unref(sighting->catalog);
	g_free(sighting->code.path);
}

static void clear_file(void *data)
{
	g_free(((struct surveyed_file *)data)->unread_path);
}

static struct surveying begin(const struct target *target)
{
	struct survey *survey = g_atomic_rc_box_new0(struct survey);

	survey->sightings = g_array_new(false, false, sizeof(struct sighting));
	g_array_set_clear_func(survey->sightings, clear_sighting);
	survey->files = g_array_new(false, false, sizeof(struct surveyed_file));
	g_array_set_clear_func(survey->files, clear_file);
	return (struct surveying){ .survey = survey, .target = target };
}

struct survey *survey_take(const struct target *target, const struct segment *segment)
{
	struct surveying surveying = begin(target);
	int error = target_alive(target) ? add_mappings(&surveying) : -ESRCH;

	if (error) {
		survey_unref(surveying.survey);
		surveying = begin(target);
	}
	if (error && segment)
		error = add_modules(&surveying, segment);
	surveying.survey->error = error;
	judge_use(&surveying, segment ? segment_info(segment) : NULL);
	return surveying.survey;
}

struct survey *survey_ref(struct survey *survey)
{
	return g_atomic_rc_box_acquire(survey);
}

static void clear_survey(void *data)
{
	struct survey *survey = data;

	g_array_unref(survey->sightings);
	g_free(survey->foreign_malloc_path);
	g_array_unref(survey->files);
}

void survey_unref(struct survey *survey)
{
	if (survey)
		g_atomic_rc_box_release_full(survey, clear_survey);
}

bool sighting_equals(const struct sighting *a, const struct sighting *b)
{
	return a->implementation->family == b->implementation->family &&
	       strcmp(a->implementation->prefix, b->implementation->prefix) == 0 &&
	       a->code.start < b->code.end && b->code.start < a->code.end;
}

bool sighting_is_in_program(const struct sighting *sighting)
{
	return !strstr(strrchr(sighting->code.path, '/'), ".so");
}

bool sighting_is_library(const struct sighting *sighting)
{
	return sighting->implementation->has_malloc && !sighting_is_in_program(sighting);
}
