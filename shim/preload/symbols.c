/*
 * symbols: finds the next definition of a name.
 *
 * A dlsym() that fails allocates, and frees in its next call. That sends a wrapper which looks up
 * free() lazily into endless recursion, so the modules' hash tables are asked first.
 */
#include <dlfcn.h>
#include <link.h>

#include "preload/next.h"

struct gnu_hash {
	uint32_t bucket_count;
	uint32_t first_symbol;
	uint32_t bloom_words;
	uint32_t bloom_shift;
	ElfW(Addr) bloom[]; /* then the buckets, then each symbol's hash */
};

static const struct link_map *module_of(const void *address)
{
	struct dl_find_object object;

	return _dl_find_object((void *)address, &object) == 0 ? object.dlfo_link_map : NULL;
}

bool next_same_module(const void *one, const void *other)
{
	return one && other && module_of(one) == module_of(other);
}

static const struct gnu_hash *hash_table_of(const struct link_map *module)
{
	for (const ElfW(Dyn) *entry = module->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		ElfW(Addr) address = entry->d_un.d_ptr;

		/* The loader relocates the entry only where it may write. */
		if (entry->d_tag == DT_GNU_HASH)
			return (const void *)(address < module->l_addr ? module->l_addr + address
								       : address);
	}
	return NULL;
}

static bool may_define(const struct link_map *module, uint32_t hash)
{
	const struct gnu_hash *table = hash_table_of(module);

	if (!table || table->bucket_count == 0)
		return !table;

	const uint32_t *buckets = (const uint32_t *)(table->bloom + table->bloom_words);
	uint32_t symbol = buckets[hash % table->bucket_count];

	if (symbol < table->first_symbol || symbol == STN_UNDEF)
		return false;
	/* The low bit of a hash ends its chain. */
	for (const uint32_t *chain = buckets + table->bucket_count + (symbol - table->first_symbol);
	     ; chain++) {
		if ((*chain | 1) == (hash | 1))
			return true;
		if (*chain & 1)
			return false;
	}
}

void *next_find(const char *name)
{
	const struct link_map *module = module_of(&next);
	bool possible = !module;
	uint32_t hash = 5381;

	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (unsigned char)*letter;
	while (!possible && (module = module->l_next))
		possible = may_define(module, hash);

	void *found = possible ? dlsym(RTLD_NEXT, name) : NULL;

	/* A success clears the error. dlerror() takes the locale's lock, which the caller may hold.
	 */
	if (possible && !found)
		(void)dlsym(RTLD_DEFAULT, "malloc");
	return found;
}
