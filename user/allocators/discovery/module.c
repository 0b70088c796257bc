#include "allocators/discovery/module.h"

#include <string.h>
#include <unistd.h>

#include "allocators/discovery/fingerprints.h"
#include "elf/debugfile.h"
#include "elf/symtab.h"

struct module_reader {
	struct module *module;
	struct image image;
	struct fingerprints fingerprints;
	GHashTable *functions; /* struct function by name */
	GArray *inner_callers; /* struct function: an allocator's own, which call its entry points
				*/
	GPtrArray *prefixes;   /* that a jemalloc may have */
};

static bool lists(const struct signature *signatures, const char *name)
{
	while (signatures->name && strcmp(signatures->name, name) != 0)
		signatures++;
	return signatures->name;
}

static bool is_prefixed_entry(const struct allocator_family *family, const char *name)
{
	if (!g_str_has_prefix(name, family->prefix))
		return false;
	name += strlen(family->prefix);
	return lists(standard_signatures, name) || lists(family->extras, name);
}

static void read_linkage(struct module *module, Elf *elf)
{
	struct symtab table = symtab_open(elf, SHT_DYNSYM);
	bool exports_api = false;
	const char *name;
	GElf_Sym symbol;

	for (int i = 0; (name = symtab_read(&table, i, &symbol)); i++) {
		if (symbol.st_shndx != SHN_UNDEF) {
			module->exports_malloc |= strcmp(name, "malloc") == 0;
			exports_api |= g_str_has_prefix(name, "accountd_");
		} else if (is_prefixed_entry(&families[FAMILY_MIMALLOC], name)) {
			module->imported_families |= 1U << FAMILY_MIMALLOC;
		} else if (is_prefixed_entry(&families[FAMILY_TCMALLOC], name)) {
			module->imported_families |= 1U << FAMILY_TCMALLOC;
		}
	}
	module->is_shim = module->exports_malloc && exports_api;
}

static void note_malloc_slot(void *context, uint64_t slot, const char *name, uint64_t definition)
{
	struct module *module = context;

	(void)definition;
	if (!module->malloc_slot && strcmp(name, "malloc") == 0)
		module->malloc_slot = slot;
}

static void propose_prefix(struct module_reader *reader, const char *name, size_t length)
{
	char prefix[sizeof(reader->fingerprints.jemalloc_prefix)];

	if (length >= sizeof(prefix) || reader->prefixes->len >= 64)
		return;
	g_strlcpy(prefix, name, length + 1);
	if (!g_str_has_prefix(prefix, "__wrap_") &&
	    !g_ptr_array_find_with_equal_func(reader->prefixes, prefix, g_str_equal, NULL))
		g_ptr_array_add(reader->prefixes, g_strdup(prefix));
}

/* Only names that are jemalloc's own can give a prefix: Redis's zmalloc is no allocator. */
static void propose_prefixes(struct module_reader *reader, const char *name)
{
	static const char *const endings[] = { "mallocx", "sdallocx", "mallctl", "malloc_conf" };

	for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
		if (g_str_has_suffix(name, endings[i]))
			propose_prefix(reader, name, strlen(name) - strlen(endings[i]));
	}
}

/* Returns whether the file has such a table. */
static bool read_functions(struct module_reader *reader, Elf *elf, GElf_Word type)
{
	struct symtab table = symtab_open(elf, type);
	const char *name;
	GElf_Sym symbol;

	for (int i = 0; (name = symtab_read(&table, i, &symbol)); i++) {
		struct function function = { symbol.st_value, symbol.st_size };

		if (symbol.st_shndx == SHN_UNDEF)
			continue;
		propose_prefixes(reader, name);
		/* This one of jemalloc's falls back on mallocx. */
		if (g_str_has_suffix(name, "je_batch_alloc") || strcmp(name, "batch_alloc") == 0)
			g_array_append_val(reader->inner_callers, function);
		/* Global symbols come last, and replace a local one of the same name. */
		if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
		    image_code_segment(&reader->image, function.address))
			g_hash_table_insert(reader->functions, (char *)name,
					    g_memdup2(&function, sizeof(function)));
	}
	return table.data;
}

static void add_entries(const struct module_reader *reader, GArray *entries, const char *prefix,
			const struct signature *signature)
{
	for (; signature->name; signature++) {
		g_autofree char *name = g_strconcat(prefix, signature->name, NULL);
		const struct function *function = g_hash_table_lookup(reader->functions, name);
		bool is_new = function;

		for (guint i = 0; is_new && i < entries->len; i++)
			is_new = g_array_index(entries, struct entry, i).function.address !=
				 function->address;
		if (is_new)
			g_array_append_vals(entries, &(struct entry){ *function, signature }, 1);
	}
}

static bool is_referenced(const struct module_reader *reader, const GArray *entries)
{
	g_autoptr(GArray) functions = g_array_new(false, false, sizeof(struct function));

	for (guint i = 0; i < entries->len; i++)
		g_array_append_val(functions, g_array_index(entries, struct entry, i).function);
	return code_refers_to(&reader->image, functions, reader->inner_callers);
}

static bool is_malloc_claimed(const struct module *module)
{
	for (guint i = 0; i < module->implementations->len; i++) {
		if (g_array_index(module->implementations, struct implementation, i).has_malloc)
			return true;
	}
	return false;
}

/* Returns whether it added it, which without entry points it does only as a last resort. */
static bool add_implementation(struct module_reader *reader, enum family_id family,
			       const char *prefix, bool last_resort)
{
	struct implementation found = {
		.family = family,
		.entries = g_array_new(false, false, sizeof(struct entry)),
		.has_malloc = !is_malloc_claimed(reader->module) &&
			      g_hash_table_contains(reader->functions, "malloc"),
	};

	if (prefix[0] || found.has_malloc) {
		add_entries(reader, found.entries, prefix, standard_signatures);
		add_entries(reader, found.entries, prefix, families[family].extras);
	}
	if (found.entries->len < 2 && !last_resort) {
		g_array_unref(found.entries);
		return false;
	}
	if (found.has_malloc) {
		add_entries(reader, found.entries, "", standard_signatures);
		add_entries(reader, found.entries, "", plain_signatures);
	}
	if (!code_is_native(&reader->image))
		g_array_set_size(found.entries, 0);
	g_strlcpy(found.prefix, family == FAMILY_GLIBC ? "" : prefix, sizeof(found.prefix));
	found.referenced =
		found.has_malloc || !found.entries->len || is_referenced(reader, found.entries);
	g_array_append_val(reader->module->implementations, found);
	return true;
}

static int compare_lengths(const void *a, const void *b)
{
	return (int)strlen(*(char *const *)a) - (int)strlen(*(char *const *)b);
}

static void add_family(struct module_reader *reader, enum family_id family)
{
	bool added = false;

	if (families[family].prefix) {
		add_implementation(reader, family, families[family].prefix, true);
		return;
	}
	/* The empty prefix goes first, so that plain malloc is its own. */
	g_ptr_array_sort(reader->prefixes, compare_lengths);
	for (guint i = 0; i < reader->prefixes->len; i++)
		added |= add_implementation(reader, family, reader->prefixes->pdata[i], false);
	if (!added)
		add_implementation(reader, family, reader->fingerprints.jemalloc_prefix, true);
}

static void add_families(struct module_reader *reader, const struct target *target,
			 const char *path)
{
	Elf *elf = reader->image.elf, *debug_elf = NULL;
	int debug_fd = -1;

	reader->functions = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	reader->inner_callers = g_array_new(false, false, sizeof(struct function));
	reader->prefixes = g_ptr_array_new_with_free_func(g_free);
	read_functions(reader, elf, SHT_DYNSYM);
	/* glibc exports every entry point, so its large debug file would add nothing. */
	if (!read_functions(reader, elf, SHT_SYMTAB) &&
	    !g_hash_table_contains(reader->functions, "__libc_malloc"))
		debug_fd = debugfile_open(target, elf, path);
	if (debug_fd >= 0) {
		debug_elf = elf_begin(debug_fd, ELF_C_READ, NULL);
		read_functions(reader, debug_elf, SHT_SYMTAB);
	}
	for (int family = 0; family < FAMILY_COUNT; family++) {
		if (reader->fingerprints.found[family])
			add_family(reader, family);
	}
	g_ptr_array_unref(reader->prefixes);
	g_array_unref(reader->inner_callers);
	g_hash_table_unref(reader->functions);
	elf_end(debug_elf);
	if (debug_fd >= 0)
		close(debug_fd);
}

static uint64_t find_code_shift(const struct image *image)
{
	for (guint i = 0; i < image->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(image->segments, GElf_Phdr, i);

		if (segment->p_flags & PF_X)
			return segment->p_vaddr - segment->p_offset;
	}
	return 0;
}

struct module *module_read(int fd, const struct target *target, const char *path)
{
	struct module_reader reader = { 0 };

	if (image_open(&reader.image, fd))
		return NULL;

	struct module *module = reader.module = g_atomic_rc_box_new0(struct module);

	module->implementations = g_array_new(false, false, sizeof(struct implementation));
	module->build_id = debugfile_build_id(reader.image.elf);
	module->code_shift = find_code_shift(&reader.image);
	read_linkage(module, reader.image.elf);
	reader.fingerprints = fingerprints_find(&reader.image);
	if (memchr(reader.fingerprints.found, true, sizeof(reader.fingerprints.found)))
		add_families(&reader, target, path);
	if (reader.fingerprints.found[FAMILY_GLIBC])
		symtab_visit_slots(reader.image.elf, note_malloc_slot, module);
	image_close(&reader.image);
	return module;
}

struct module *module_ref(struct module *module)
{
	return g_atomic_rc_box_acquire(module);
}

static void clear_module(void *data)
{
	struct module *module = data;

	for (guint i = 0; i < module->implementations->len; i++) {
		struct implementation *implementation =
			&g_array_index(module->implementations, struct implementation, i);

		g_array_unref(implementation->entries);
		g_clear_pointer(&implementation->points, g_array_unref);
	}
	g_array_unref(module->implementations);
	g_free(module->build_id);
}

void module_unref(struct module *module)
{
	g_atomic_rc_box_release_full(module, clear_module);
}
