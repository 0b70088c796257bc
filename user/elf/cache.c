#include "elf/cache.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct cached_result {
	const struct elf_analysis *analysis;
	char *path; /* part of every key, since a stripped copy has the same build id */
	char *build_id;
	struct stat status;
	void *result;
};

static GQueue cache = G_QUEUE_INIT; /* most recently used first */
static GMutex lock;

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static bool fits_module(const char *build_id, const struct loaded_module *module)
{
	return !module || strncmp(build_id ? build_id : "", module->build_id,
				  sizeof(module->build_id) - 1) == 0;
}

/* Looks by the file's status, by the module's build id, or by both. */
static void *find(const struct elf_analysis *analysis, const char *path, const struct stat *status,
		  const struct loaded_module *module)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	for (GList *link = cache.head; link; link = link->next) {
		const struct cached_result *entry = link->data;

		if (entry->analysis != analysis ||
		    (status && !is_same_file(&entry->status, status)) ||
		    !fits_module(entry->build_id, module) || strcmp(entry->path, path) != 0)
			continue;
		g_queue_unlink(&cache, link);
		g_queue_push_head_link(&cache, link);
		return g_atomic_rc_box_acquire(entry->result);
	}
	return NULL;
}

static void add(const struct cached_result *added)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
	unsigned count = 0;

	g_queue_push_head(&cache, g_memdup2(added, sizeof(*added)));
	for (GList *link = cache.head; link; link = link->next) {
		struct cached_result *entry = link->data;

		if (entry->analysis != added->analysis || ++count <= added->analysis->max_cached)
			continue;
		g_queue_delete_link(&cache, link);
		entry->analysis->unref(entry->result);
		g_free(entry->path);
		g_free(entry->build_id);
		g_free(entry);
		return;
	}
}

/* If a module is given, the file must have its build id. */
static void *get(const struct elf_analysis *analysis, const struct target *target, int fd,
		 const char *path, const struct loaded_module *module)
{
	struct cached_result entry = { .analysis = analysis };

	if (fstat(fd, &entry.status) == 0 &&
	    (entry.result = find(analysis, path, &entry.status, module))) {
		close(fd);
		return entry.result;
	}

	struct elf_file *file = elf_file_open(fd, path);

	if (!file || !fits_module(file->build_id, module)) {
		elf_file_close(file);
		return NULL;
	}
	entry.path = g_strdup(path);
	entry.build_id = g_strdup(file->build_id);
	entry.result = g_atomic_rc_box_acquire(analysis->run(file, target));
	add(&entry);
	return entry.result;
}

void *elf_cache_get(const struct elf_analysis *analysis, const struct target *target, int fd,
		    const char *path)
{
	return get(analysis, target, fd, path, NULL);
}

void *elf_cache_get_loaded(const struct elf_analysis *analysis, const struct target *target,
			   const struct loaded_module *module)
{
	const char *path = module->path;
	void *result = module->build_id[0] ? find(analysis, path, NULL, module) : NULL;
	g_autoptr(GArray) maps = NULL;

	/* The mapping comes before the path, because it still leads to a file that was deleted. */
	if (!result && target_read_maps(target, &maps) == 0) {
		const struct mapping *mapping = target_find_mapping(maps, module->start);

		if (mapping && mapping->inode)
			result = get(analysis, target, target_open_mapping(target, mapping), path,
				     module);
	}
	return result ? result
		      : get(analysis, target, target_open_path(target, path), path, module);
}
