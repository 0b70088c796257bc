#include "allocators/discovery/shelf.h"

#include <sys/stat.h>

enum { MAX_KEYS = 8192 };

static GMutex lock;
static GHashTable *modules;

static struct module *find(const char *key)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
	struct module *module = modules ? g_hash_table_lookup(modules, key) : NULL;

	return module ? module_ref(module) : NULL;
}

/* Takes over the key. */
static void put(char *key, struct module *module)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	if (!modules)
		modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						(GDestroyNotify)module_unref);
	if (g_hash_table_size(modules) >= MAX_KEYS)
		g_hash_table_remove_all(modules);
	g_hash_table_insert(modules, key, module_ref(module));
}

static char *name_key(const char *path, const char *build_id)
{
	return g_strconcat(build_id, ":", path, NULL);
}

struct module *shelf_get(int fd, const struct target *target, const char *path)
{
	struct stat file;

	if (fstat(fd, &file))
		return NULL;

	g_autofree char *identity =
		g_strdup_printf("%lx %lx %lx %lx %lx", file.st_dev, file.st_ino, file.st_size,
				file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
	struct module *module = find(identity);

	if (!module && (module = module_read(fd, target, path)))
		put(g_steal_pointer(&identity), module);
	if (module && module->build_id)
		put(name_key(path, module->build_id), module);
	return module;
}

struct module *shelf_find(const char *path, const char *build_id)
{
	g_autofree char *key = name_key(path, build_id);

	return find(key);
}
