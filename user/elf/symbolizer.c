#include "elf/symbolizer.h"

#include <string.h>

#include "base/text.h"
#include "elf/debuginfo.h"
#include "elf/names.h"
#include "elf/perf_map.h"

enum { MAX_MODULES = 4096 };

struct known_module {
	struct loaded_module listed;
	char *name;
	bool all_wrappers;	/* it is a standard library, so every frame in it is a wrapper */
	struct debuginfo *info; /* NULL if the file is gone, or is not the one that was loaded */
};

struct symbols {
	struct target *target;
	enum naming naming;
	GMutex lock;
	GPtrArray *modules;	       /* struct known_module, each immutable; under the lock */
	struct script_frames *scripts; /* set once, atomically; or NULL */
	struct perf_map *perf_map;     /* under the lock */
	GHashTable *runtime_paths;     /* under the lock */
};

static void free_module(void *data)
{
	struct known_module *module = data;

	debuginfo_unref(module->info);
	g_free(module->name);
	g_free(module);
}

struct symbols *symbols_new(struct target *target, enum naming naming)
{
	struct symbols *symbols = g_atomic_rc_box_new0(struct symbols);

	g_mutex_init(&symbols->lock);
	symbols->target = target_ref(target);
	symbols->naming = naming;
	symbols->modules = g_ptr_array_new_with_free_func(free_module);
	symbols->perf_map = perf_map_new(target);
	symbols->runtime_paths = g_hash_table_new(NULL, NULL);
	return symbols;
}

struct symbols *symbols_ref(struct symbols *symbols)
{
	return g_atomic_rc_box_acquire(symbols);
}

static void clear_symbols(void *data)
{
	struct symbols *symbols = data;

	g_ptr_array_unref(symbols->modules);
	script_frames_unref(symbols->scripts);
	perf_map_free(symbols->perf_map);
	g_hash_table_unref(symbols->runtime_paths);
	target_unref(symbols->target);
	g_mutex_clear(&symbols->lock);
}

void symbols_unref(struct symbols *symbols)
{
	if (symbols)
		g_atomic_rc_box_release_full(symbols, clear_symbols);
}

static gboolean is_listed_as(const void *module, const void *entry)
{
	const struct loaded_module *a = &((const struct known_module *)module)->listed, *b = entry;

	return a->start == b->start && strcmp(a->path, b->path) == 0;
}

void symbols_update(struct symbols *symbols, GArray *modules)
{
	g_mutex_lock(&symbols->lock);
	perf_map_expire(symbols->perf_map);
	for (unsigned i = 0; i < modules->len && symbols->modules->len < MAX_MODULES; i++) {
		const struct loaded_module *entry =
			&g_array_index(modules, struct loaded_module, i);

		if (entry->only_loaded ||
		    g_ptr_array_find_with_equal_func(symbols->modules, entry, is_listed_as, NULL))
			continue;

		struct known_module *module = g_new(struct known_module, 1);
		char *name = text_clean(entry->path, sizeof(entry->path));

		*module = (struct known_module){
			*entry, name, names_is_wrapper(&(struct frame){ .module = name }),
			elf_cache_get_loaded(&debuginfo_analysis, symbols->target, entry)
		};
		g_ptr_array_add(symbols->modules, module);
	}
	g_mutex_unlock(&symbols->lock);
	g_array_unref(modules);
}

void symbols_use_scripts(struct symbols *symbols, struct script_frames *scripts)
{
	if (g_atomic_pointer_compare_and_exchange(&symbols->scripts, NULL, scripts))
		script_frames_ref(scripts);
}

/* Also NULL if one library was unloaded and another took its place: either name may be wrong. */
static const struct known_module *find_module(struct symbols *symbols, uint64_t address)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&symbols->lock);
	const struct known_module *found = NULL;

	for (unsigned i = 0; i < symbols->modules->len; i++) {
		const struct known_module *module = symbols->modules->pdata[i];

		if (address < module->listed.start || address >= module->listed.end)
			continue;
		if (found &&
		    (found->listed.bias != module->listed.bias || !module->listed.build_id[0] ||
		     strcmp(found->listed.build_id, module->listed.build_id) != 0))
			return NULL;
		found = module;
	}
	return found;
}

static bool is_in_a_module(struct symbols *symbols, uint64_t address)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&symbols->lock);

	for (unsigned i = 0; i < symbols->modules->len; i++) {
		const struct known_module *module = symbols->modules->pdata[i];

		if (address >= module->listed.start && address < module->listed.end)
			return true;
	}
	return false;
}

static void resolve(struct symbols *symbols, uint64_t return_address, enum naming naming,
		    GArray *frames)
{
	struct frame frame = { .offset = return_address - 1 };
	const struct frame *script =
		script_frames_find(g_atomic_pointer_get(&symbols->scripts), return_address);
	const struct known_module *module = script ? NULL : find_module(symbols, frame.offset);

	if (script) {
		frame = *script;
		g_array_append_val(frames, frame);
		return;
	}
	if (!module) {
		g_mutex_lock(&symbols->lock);
		perf_map_find(symbols->perf_map, frame.offset, &frame);
		g_mutex_unlock(&symbols->lock);
	} else {
		frame.offset -= module->listed.bias;
		frame.module = module->name;
		frame.build_id = module->listed.build_id[0] ? module->listed.build_id : NULL;
	}
	frame.wrapper = module && module->all_wrappers;
	if (module && module->info && (naming == NAMING_ALL || !frame.wrapper)) {
		const GArray *found = debuginfo_frames(module->info, symbols->target, frame.offset);

		g_array_append_vals(frames, found->data, found->len);
		return;
	}
	g_array_append_val(frames, frame);
}

/* A frame's path lasts as long as the handle, so the answer is kept by its address. */
static bool is_runtime(struct symbols *symbols, const struct frame *frame)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&symbols->lock);
	const char *path = frame->module ?: frame->file ?: frame->function;
	void *answer;

	if (!g_hash_table_lookup_extended(symbols->runtime_paths, path, NULL, &answer)) {
		answer = GINT_TO_POINTER(names_is_runtime(path));
		g_hash_table_insert(symbols->runtime_paths, (void *)path, answer);
	}
	return answer;
}

/*
 * Where a stack reaches the program's own language, the runtime is only the way there. But a title
 * must not skip a frame that has no name or is only known to be interpreted: it may be the culprit.
 */
static void mark_runtime(struct symbols *symbols, GArray *stack)
{
	struct frame *frames = (struct frame *)stack->data;
	bool has_script = false, has_own = false;

	g_mutex_lock(&symbols->lock);

	bool names_own_code = perf_map_names_interpreted(symbols->perf_map);

	g_mutex_unlock(&symbols->lock);
	for (unsigned i = 0; !has_own && i < stack->len; i++) {
		if (names_own_code && names_is_interpreter(frames[i].function))
			frames[i].wrapper = true;
		else if (frame_is_unnamed(&frames[i]) || names_is_interpreter(frames[i].function))
			break;
		has_script |= frame_is_script(&frames[i]) && frames[i].line;
		has_own = frame_is_script(&frames[i]) && !is_runtime(symbols, &frames[i]);
	}
	for (unsigned i = 0; (has_own || has_script) && i < stack->len; i++) {
		if (has_own || !frame_is_script(&frames[i]))
			frames[i].wrapper |= is_runtime(symbols, &frames[i]);
	}
}

/* Bare addresses would only split one site by how its callers were compiled at the time. */
static void cut_unnamed(GArray *stack)
{
	unsigned length = stack->len;

	for (unsigned i = stack->len; i-- > 0;) {
		const struct frame *frame = &g_array_index(stack, struct frame, i);

		if (frame_is_script(frame))
			break;
		if (frame_is_unnamed(frame))
			length = i + 1;
	}
	g_array_set_size(stack, length);
}

static void resolve_all(struct symbols *symbols, const uint64_t *return_addresses, size_t depth,
			enum naming naming, GArray *frames)
{
	bool is_jit = false;

	g_array_set_size(frames, 0);
	for (size_t i = 0; i < depth; i++) {
		resolve(symbols, return_addresses[i], naming, frames);

		const struct frame *last = &g_array_index(frames, struct frame, frames->len - 1);

		is_jit = is_jit || (frame_is_unnamed(last) &&
				    !is_in_a_module(symbols, return_addresses[i] - 1));
		if (last->function && g_str_has_prefix(last->function, NAMES_CALL_FROM_GO))
			break;
	}
	if (is_jit)
		cut_unnamed(frames);
	mark_runtime(symbols, frames);
}

GArray *symbols_resolve_stack(struct symbols *symbols, const uint64_t *return_addresses,
			      size_t depth)
{
	struct site site = { .frames = g_array_new(FALSE, FALSE, sizeof(struct frame)) };

	resolve_all(symbols, return_addresses, depth, symbols->naming, site.frames);
	if (symbols->naming == NAMING_ALL || !depth ||
	    !g_array_index(site.frames, struct frame, site_caller(&site)).wrapper)
		return site.frames;
	/* A stack of nothing but wrappers takes its title from one of them. */
	resolve_all(symbols, return_addresses, depth, NAMING_ALL, site.frames);
	return site.frames;
}

char *symbols_name_caller(const struct target *target, uint64_t return_address)
{
	uint64_t call = return_address - 1;
	g_autoptr(GArray) maps = NULL;
	const struct mapping *code =
		target_read_maps(target, &maps) ? NULL : target_find_mapping(maps, call);
	struct debuginfo *info = NULL;

	if (code && code->inode)
		info = elf_cache_get(&debuginfo_analysis, target, target_open_mapping(target, code),
				     code->path);
	if (!info)
		return frame_title(&(struct frame){ .offset = return_address });

	uint64_t address = debuginfo_address_of(info, call - code->start + code->offset);
	struct site site = { .frames = (GArray *)debuginfo_frames(info, target, address) };
	const struct frame *frame = &g_array_index(site.frames, struct frame, site_caller(&site));
	g_autofree char *title = site_title(&site);
	g_autofree char *file = g_path_get_basename(frame->module);
	char *name = frame->file && frame->line ? g_strdup_printf("%s in %s", title, file)
						: g_strdup(title);

	debuginfo_unref(info);
	return name;
}
