#include "sources/discovery/survey.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

struct surveying {
	struct survey *survey;
	const struct target *target;
	unsigned imported_families;
	uint64_t malloc_slot; /* in the target, or 0 */
};

static void note_unread(struct survey *survey, const char *path)
{
	if (!survey->unread_path)
		survey->unread_path = g_strdup(path);
}

static void add_binary(struct surveying *surveying, struct binary *binary,
		       const struct mapping *code)
{
	struct survey *survey = surveying->survey;

	surveying->imported_families |= binary->imported_families;
	if (binary->is_shim && !survey->shim_code.end)
		survey->shim_code = (struct wire_range){ code->start, code->end };
	if (binary->exports_malloc && !binary->is_shim && !binary->implementations->len &&
	    !survey->foreign_malloc_path)
		survey->foreign_malloc_path = g_strdup(code->path);
	for (guint i = 0; i < binary->implementations->len; i++) {
		struct finding finding = {
			.binary = binary_ref(binary),
			.implementation =
				&g_array_index(binary->implementations, struct implementation, i),
			.code = *code,
		};

		finding.code.path = g_strdup(code->path);
		g_array_append_val(survey->findings, finding);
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
			note_unread(surveying->survey, code->path);
		return fd;
	}

	struct binary *binary = binary_get(fd, surveying->target, code->path);

	close(fd);
	if (!binary)
		return 0;
	if (binary->malloc_slot && !surveying->malloc_slot)
		surveying->malloc_slot =
			code->start - code->offset - binary->code_shift + binary->malloc_slot;
	add_binary(surveying, binary, code);
	binary_unref(binary);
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

static void add_module(struct surveying *surveying, struct page_module *module)
{
	struct mapping code = { .start = module->start, .end = module->end, .path = module->path };
	int fd = target_open_path(surveying->target, module->path);
	struct binary *binary = fd < 0 ? NULL : binary_get(fd, surveying->target, module->path);

	if (binary && (!module->build_id[0] || !binary->build_id ||
		       g_str_has_prefix(binary->build_id, module->build_id)))
		add_binary(surveying, binary, &code);
	else
		note_unread(surveying->survey, module->path);
	if (binary)
		binary_unref(binary);
	if (fd >= 0)
		close(fd);
}

static int add_modules(struct surveying *surveying, const struct page *page)
{
	g_autoptr(GArray) modules = g_array_new(false, false, sizeof(struct page_module));
	int error = page_read_modules(page, modules);

	for (guint i = 0; !error && i < modules->len; i++) {
		struct page_module *module = &g_array_index(modules, struct page_module, i);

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
static const struct finding *malloc_owner(const struct survey *survey, uint64_t address)
{
	const struct finding *likeliest = NULL;

	for (guint i = 0; i < survey->findings->len; i++) {
		const struct finding *finding = survey_finding(survey, i);
		bool is_glibc = finding->implementation->family == FAMILY_GLIBC;

		if (!finding->implementation->has_malloc && !is_glibc)
			continue;
		if (address >= finding->code.start && address < finding->code.end)
			return finding;
		if (!likeliest || (!is_glibc && likeliest->implementation->family == FAMILY_GLIBC))
			likeliest = finding;
	}
	return likeliest;
}

/* An allocator that does not serve malloc is idle if nothing could call it by another name. */
static bool may_be_called(const struct surveying *surveying, const struct finding *finding)
{
	const struct implementation *implementation = finding->implementation;

	if (implementation->has_malloc)
		return surveying->imported_families >> implementation->family & 1;
	return implementation->referenced;
}

static void judge_use(struct surveying *surveying, const struct page_info *shim)
{
	struct survey *survey = surveying->survey;
	bool preloaded = shim && shim->preloaded;
	const struct finding *behind = preloaded ? malloc_owner(survey, shim->next_malloc) : NULL;
	const struct finding *server = behind;

	if (!preloaded || shim->bypassed) {
		uint64_t bound_malloc = 0;

		if (surveying->malloc_slot)
			target_read(surveying->target, surveying->malloc_slot, &bound_malloc,
				    sizeof(bound_malloc));
		server = malloc_owner(survey, bound_malloc);
		if (server && bound_malloc >= server->code.start && bound_malloc < server->code.end)
			g_clear_pointer(&survey->foreign_malloc_path, g_free);
	}
	for (guint i = 0; i < survey->findings->len; i++) {
		struct finding *finding = &g_array_index(survey->findings, struct finding, i);

		finding->behind_shim = behind && finding == behind;
		finding->serves_malloc = server && finding == server;
		if (finding->serves_malloc)
			finding->use = ALLOCATOR_SERVING;
		else if (!may_be_called(surveying, finding))
			finding->use = ALLOCATOR_IDLE;
	}
}

static void clear_finding(void *data)
{
	struct finding *finding = data;

	binary_unref(finding->binary);
	g_free(finding->code.path);
}

static struct surveying begin(const struct target *target)
{
	struct survey *survey = g_atomic_rc_box_new0(struct survey);

	survey->findings = g_array_new(false, false, sizeof(struct finding));
	g_array_set_clear_func(survey->findings, clear_finding);
	return (struct surveying){ .survey = survey, .target = target };
}

struct survey *survey_take(const struct target *target, const struct page *page)
{
	struct surveying surveying = begin(target);
	int error = add_mappings(&surveying);

	if (error) {
		survey_unref(surveying.survey);
		surveying = begin(target);
	}
	if (error && page)
		error = add_modules(&surveying, page);
	surveying.survey->error = error;
	judge_use(&surveying, page ? page_info(page) : NULL);
	return surveying.survey;
}

struct survey *survey_ref(struct survey *survey)
{
	return g_atomic_rc_box_acquire(survey);
}

static void clear_survey(void *data)
{
	struct survey *survey = data;

	g_array_unref(survey->findings);
	g_free(survey->foreign_malloc_path);
	g_free(survey->unread_path);
}

void survey_unref(struct survey *survey)
{
	if (survey)
		g_atomic_rc_box_release_full(survey, clear_survey);
}

bool finding_equals(const struct finding *a, const struct finding *b)
{
	return a->implementation->family == b->implementation->family &&
	       strcmp(a->implementation->prefix, b->implementation->prefix) == 0 &&
	       a->code.start < b->code.end && b->code.start < a->code.end;
}

bool finding_is_in_program(const struct finding *finding)
{
	return !strstr(strrchr(finding->code.path, '/'), ".so");
}

bool finding_is_library(const struct finding *finding)
{
	return finding->implementation->has_malloc && !finding_is_in_program(finding);
}
