#include "allocators/discovery/shelf.h"

#include <sys/stat.h>

enum { MAX_KEYS = 8192 };

static GMutex lock;
static GHashTable *catalogs;

static struct catalog *find(const char *key)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
	struct catalog *catalog = catalogs ? g_hash_table_lookup(catalogs, key) : NULL;

	return catalog ? catalog_ref(catalog) : NULL;
}

/* Takes over the key. */
static void put(char *key, struct catalog *catalog)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	if (!catalogs)
		catalogs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						 (GDestroyNotify)catalog_unref);
	if (g_hash_table_size(catalogs) >= MAX_KEYS)
		g_hash_table_remove_all(catalogs);
	g_hash_table_insert(catalogs, key, catalog_ref(catalog));
}

static char *name_key(const char *path, const char *build_id)
{
	return g_strconcat(build_id, ":", path, NULL);
}

struct catalog *shelf_get(int fd, const struct target *target, const char *path)
{
	struct stat file;

	if (fstat(fd, &file))
		return NULL;

	g_autofree char *identity =
		g_strdup_printf("%lx %lx %lx %lx %lx", file.st_dev, file.st_ino, file.st_size,
				file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
	struct catalog *catalog = find(identity);

	if (!catalog && (catalog = catalog_read(fd, target, path)))
		put(g_steal_pointer(&identity), catalog);
	if (catalog && catalog->build_id)
		put(name_key(path, catalog->build_id), catalog);
	return catalog;
}

struct catalog *shelf_find(const char *path, const char *build_id)
{
	g_autofree char *key = name_key(path, build_id);

	return find(key);
}
