#include "preload/symbols.h"

#include <sys/auxv.h>

enum { VERSION_HIDDEN = 0x8000 };

/* The list of modules that a loader keeps for debuggers: glibc's, and musl's. */
#pragma weak _r_debug
extern struct r_debug *_dl_debug_addr __attribute__((weak));

struct gnu_hash {
	uint32_t bucket_count;
	uint32_t first_symbol;
	uint32_t bloom_words;
	uint32_t bloom_shift;
	Elf64_Addr bloom[]; /* then the buckets, then each symbol's hash */
};

struct sysv_hash {
	uint32_t bucket_count;
	uint32_t symbol_count;
	uint32_t buckets[]; /* then for each symbol the next in its chain */
};

uintptr_t symbols_value(const struct link_map *module, Elf64_Sxword tag)
{
	for (const Elf64_Dyn *entry = module->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	}
	return 0;
}

const void *symbols_table(const struct link_map *module, Elf64_Sxword tag)
{
	uintptr_t address = symbols_value(module, tag);

	/* The loader adds the bias to an entry only where it may write. */
	return (const void *)(address && address < module->l_addr ? module->l_addr + address
								  : address);
}

/* Not strcmp(), which a sanitizer that has yet to start may have taken over. */
static bool same_name(const char *one, const char *other)
{
	while (*one && *one == *other)
		one++, other++;
	return *one == *other;
}

static const Elf64_Sym *match(const struct link_map *module, uint32_t index, const char *name)
{
	const Elf64_Sym *symbol = (const Elf64_Sym *)symbols_table(module, DT_SYMTAB) + index;
	const Elf64_Half *versions = symbols_table(module, DT_VERSYM);
	const char *names = symbols_table(module, DT_STRTAB);

	/* An executable that only takes a function's address lists it with a value, undefined. */
	if (symbol->st_shndx == SHN_UNDEF || !symbol->st_value ||
	    (versions && versions[index] & VERSION_HIDDEN))
		return NULL;
	return same_name(names + symbol->st_name, name) ? symbol : NULL;
}

static const Elf64_Sym *search_gnu(const struct link_map *module, const struct gnu_hash *table,
				   const char *name)
{
	const uint32_t *buckets = (const uint32_t *)(table->bloom + table->bloom_words);
	const uint32_t *hashes = buckets + table->bucket_count;
	uint32_t hash = 5381;

	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (unsigned char)*letter;
	for (uint32_t i = buckets[hash % table->bucket_count];
	     i != STN_UNDEF && i >= table->first_symbol; i++) {
		uint32_t listed = hashes[i - table->first_symbol];
		const Elf64_Sym *symbol =
			(listed | 1) == (hash | 1) ? match(module, i, name) : NULL;

		/* The low bit of a hash ends its chain. */
		if (symbol || listed & 1)
			return symbol;
	}
	return NULL;
}

static const Elf64_Sym *search_sysv(const struct link_map *module, const struct sysv_hash *table,
				    const char *name)
{
	const Elf64_Sym *symbol = NULL;
	uint32_t hash = 0;

	for (const char *letter = name; *letter; letter++) {
		hash = (hash << 4) + (unsigned char)*letter;
		hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
	}
	for (uint32_t i = table->buckets[hash % table->bucket_count]; !symbol && i != STN_UNDEF;
	     i = table->buckets[table->bucket_count + i])
		symbol = match(module, i, name);
	return symbol;
}

const Elf64_Sym *symbols_entry(const struct link_map *module, const char *name)
{
	if (!module)
		return NULL;

	const struct gnu_hash *gnu = symbols_table(module, DT_GNU_HASH);

	if (gnu)
		return gnu->bucket_count ? search_gnu(module, gnu, name) : NULL;

	const struct sysv_hash *sysv = symbols_table(module, DT_HASH);

	return sysv && sysv->bucket_count ? search_sysv(module, sysv, name) : NULL;
}

void *symbols_address(const struct link_map *module, const char *name)
{
	const Elf64_Sym *symbol = symbols_entry(module, name);

	if (!symbol)
		return NULL;

	void *address = (void *)(module->l_addr + symbol->st_value);

	if (ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC)
		return address;
	return ((void *(*)(unsigned long, const void *))address)(getauxval(AT_HWCAP), NULL);
}

const struct link_map *symbols_definer(const struct link_map *first, const char *name)
{
	while (first && !symbols_entry(first, name))
		first = first->l_next;
	return first;
}

const struct link_map *symbols_executable(void)
{
	return &_r_debug ? _r_debug.r_map : _dl_debug_addr->r_map;
}

const struct link_map *symbols_shim(void)
{
	const struct link_map *module = symbols_executable();

	while (module && module->l_ld != _DYNAMIC)
		module = module->l_next;
	return module;
}
