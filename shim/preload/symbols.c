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

static const void *table_of(const struct link_map *module, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = module->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		ElfW(Addr) address = entry->d_un.d_ptr;

		/* The loader relocates the entry only where it may write. */
		if (entry->d_tag == tag)
			return (const void *)(address < module->l_addr ? module->l_addr + address
								       : address);
	}
	return NULL;
}

/* Not strcmp(), which a library that has yet to start may have taken over. */
static bool same_name(const char *one, const char *other)
{
	while (*one && *one == *other)
		one++, other++;
	return *one == *other;
}

static const ElfW(Sym) * look_in(const struct link_map *module, const char *name)
{
	const struct gnu_hash *table = table_of(module, DT_GNU_HASH);
	uint32_t hash = 5381;

	if (!table || table->bucket_count == 0)
		return NULL;
	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (unsigned char)*letter;

	const uint32_t *buckets = (const uint32_t *)(table->bloom + table->bloom_words);
	const uint32_t *hashes = buckets + table->bucket_count;

	for (uint32_t i = buckets[hash % table->bucket_count];
	     i != STN_UNDEF && i >= table->first_symbol; i++) {
		uint32_t listed = hashes[i - table->first_symbol];

		if ((listed | 1) == (hash | 1)) {
			const ElfW(Sym) *symbol =
				(const ElfW(Sym) *)table_of(module, DT_SYMTAB) + i;

			if (same_name((const char *)table_of(module, DT_STRTAB) + symbol->st_name,
				      name))
				return symbol;
		}
		/* The low bit of a hash ends its chain. */
		if (listed & 1)
			break;
	}
	return NULL;
}

void *next_find_beside(const void *function, const char *name)
{
	const struct link_map *module = module_of(function);
	const ElfW(Sym) *symbol = module ? look_in(module, name) : NULL;

	if (!symbol || symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
		return NULL;
	return (void *)(module->l_addr + symbol->st_value);
}

void *next_find(const char *name)
{
	const struct link_map *module = module_of(&next);
	bool possible = !module;

	while (!possible && (module = module->l_next))
		possible = look_in(module, name) || !table_of(module, DT_GNU_HASH);

	void *found = possible ? dlsym(RTLD_NEXT, name) : NULL;

	/*
	 * A successful lookup clears the error. dlerror() would too, but takes the locale's lock,
	 * which the caller may hold.
	 */
	if (possible && !found)
		(void)dlsym(RTLD_DEFAULT, "malloc");
	return found;
}
