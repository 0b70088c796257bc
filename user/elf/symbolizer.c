#include "elf/symbolizer.h"

#include <string.h>

#include "base/text.h"
#include "elf/binary.h"
#include "elf/names.h"

enum { CACHED_BINARIES = 64, MAX_MODULES = 4096 };

struct loaded_module {
	struct segment_module listed;
	char *name;
	bool all_wrappers;     /* by its name alone */
	struct binary *binary; /* NULL if the file is gone, or is not the one that was loaded */
};

struct symbols {
	struct target *target;
	enum naming naming;
	GMutex lock;
	GPtrArray *modules; /* struct loaded_module, each immutable; under the lock */
};

struct cached {
	char *key; /* build id and path: a stripped copy has the same build id */
	struct binary *binary;
};

/* Shared by all processes, most recently used first. */
static GQueue cache = G_QUEUE_INIT;
static GMutex cache_lock;

static struct binary *cache_find(const char *key)
{
	struct binary *found = NULL;

	g_mutex_lock(&cache_lock);
	for (GList *link = cache.head; link && !found; link = link->next) {
		const struct cached *entry = link->data;

		if (strcmp(entry->key, key) == 0) {
			found = binary_ref(entry->binary);
			g_queue_unlink(&cache, link);
			g_queue_push_head_link(&cache, link);
		}
	}
	g_mutex_unlock(&cache_lock);
	return found;
}

static void cache_add(const char *key, struct binary *binary)
{
	struct cached *entry = g_new(struct cached, 1);

	*entry = (struct cached){ g_strdup(key), binary_ref(binary) };
	g_mutex_lock(&cache_lock);
	g_queue_push_head(&cache, entry);
	entry = cache.length > CACHED_BINARIES ? g_queue_pop_tail(&cache) : NULL;
	g_mutex_unlock(&cache_lock);
	if (entry) {
		binary_unref(entry->binary);
		g_free(entry->key);
		g_free(entry);
	}
}

/* Opens the file that is mapped at an address, and says which of its bytes lies there. */
static struct binary *open_mapped(const struct target *target, uint64_t address,
				  uint64_t *file_offset)
{
	g_autoptr(GArray) maps = NULL;

	if (target_read_maps(target, &maps) < 0)
		return NULL;
	for (unsigned i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);

		if (mapping->inode && address >= mapping->start && address < mapping->end) {
			*file_offset = address - mapping->start + mapping->offset;
			return binary_adopt(target_open_mapping(target, mapping), mapping->path);
		}
	}
	return NULL;
}

static struct binary *keep_if_same(struct binary *binary, const struct segment_module *listed)
{
	const char *build_id = binary ? binary_build_id(binary) : NULL;

	/* The page has room for only the start of an unusually long id. */
	if (strncmp(build_id ? build_id : "", listed->build_id, sizeof(listed->build_id) - 1) == 0)
		return binary;
	binary_unref(binary);
	return NULL;
}

static struct binary *open_module(const struct target *target, const struct segment_module *listed)
{
	g_autofree char *key = g_strconcat(listed->build_id, ":", listed->path, NULL);
	struct binary *binary = cache_find(key);
	uint64_t file_offset;

	if (binary)
		return binary;
	binary = keep_if_same(open_mapped(target, listed->start, &file_offset), listed);
	if (!binary)
		binary = keep_if_same(
			binary_adopt(target_open_path(target, listed->path), listed->path), listed);
	if (binary && listed->build_id[0])
		cache_add(key, binary);
	return binary;
}

static void free_module(void *data)
{
	struct loaded_module *module = data;

	binary_unref(module->binary);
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
	const struct segment_module *a = &((const struct loaded_module *)module)->listed,
				    *b = entry;

	return a->start == b->start && strcmp(a->path, b->path) == 0;
}

void symbols_update(struct symbols *symbols, const struct segment *segment)
{
	g_autoptr(GArray) listed = g_array_new(FALSE, TRUE, sizeof(struct segment_module));

	if (segment_read_modules(segment, listed) < 0)
		return;
	g_mutex_lock(&symbols->lock);
	for (unsigned i = 0; i < listed->len && symbols->modules->len < MAX_MODULES; i++) {
		const struct segment_module *entry =
			&g_array_index(listed, struct segment_module, i);

		if (g_ptr_array_find_with_equal_func(symbols->modules, entry, is_listed_as, NULL))
			continue;

		struct loaded_module *module = g_new(struct loaded_module, 1);
		char *name = text_clean(entry->path, sizeof(entry->path));

		*module =
			(struct loaded_module){ *entry, name,
						names_is_wrapper(&(struct frame){ .module = name }),
						open_module(symbols->target, entry) };
		g_ptr_array_add(symbols->modules, module);
	}
	g_mutex_unlock(&symbols->lock);
}

/* NULL too where one library was unloaded and another took its place: either name may be wrong. */
static const struct loaded_module *find_module(struct symbols *symbols, uint64_t address)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&symbols->lock);
	const struct loaded_module *found = NULL;

	for (unsigned i = 0; i < symbols->modules->len; i++) {
		const struct loaded_module *module = symbols->modules->pdata[i];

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

static void resolve(struct symbols *symbols, uint64_t return_address, enum naming naming,
		    GArray *frames)
{
	struct frame frame = { .offset = return_address - 1 };
	const struct loaded_module *module = find_module(symbols, frame.offset);

	if (module) {
		frame.offset -= module->listed.bias;
		frame.module = module->name;
		frame.build_id = module->listed.build_id[0] ? module->listed.build_id : NULL;
	}
	frame.wrapper = module && module->all_wrappers;
	if (module && module->binary && (naming == NAMING_ALL || !frame.wrapper)) {
		const GArray *found = binary_frames(module->binary, symbols->target, frame.offset);

		g_array_append_vals(frames, found->data, found->len);
		return;
	}
	g_array_append_val(frames, frame);
}

void symbols_resolve(struct symbols *symbols, uint64_t return_address, GArray *frames)
{
	resolve(symbols, return_address, NAMING_ALL, frames);
}

GArray *symbols_resolve_stack(struct symbols *symbols, const uint64_t *return_addresses,
			      size_t depth)
{
	struct site site = { .frames = g_array_new(FALSE, FALSE, sizeof(struct frame)) };

	for (size_t i = 0; i < depth; i++)
		resolve(symbols, return_addresses[i], symbols->naming, site.frames);
	if (symbols->naming == NAMING_ALL || !depth ||
	    !g_array_index(site.frames, struct frame, site_caller(&site)).wrapper)
		return site.frames;
	/* A stack of nothing but wrappers takes its title from one of them. */
	g_array_set_size(site.frames, 0);
	for (size_t i = 0; i < depth; i++)
		resolve(symbols, return_addresses[i], NAMING_ALL, site.frames);
	return site.frames;
}

char *symbols_name_caller(const struct target *target, uint64_t return_address)
{
	uint64_t file_offset;
	struct binary *binary = open_mapped(target, return_address - 1, &file_offset);

	if (!binary)
		return frame_title(&(struct frame){ .offset = return_address });

	const GArray *frames =
		binary_frames(binary, target, binary_address_of(binary, file_offset));
	char *name = site_title(&(struct site){ .frames = (GArray *)frames });

	binary_unref(binary);
	return name;
}
