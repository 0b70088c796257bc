#include "allocators/discovery/module.h"

#include <string.h>

#include "allocators/discovery/fingerprints.h"
#include "elf/debugfile.h"

struct module_reader {
	struct module *module;
	const struct elf_file *file;
	struct fingerprints fingerprints;
	GHashTable *functions; /* struct function by name */
	GArray *inner_callers; /* struct function: see read_functions() */
	GPtrArray *prefixes;   /* that a jemalloc may have */
};

static bool lists(const struct signature *signatures, const char *name)
{
	while (signatures->name && strcmp(signatures->name, name) != 0)
		signatures++;
	return signatures->name;
}

/* Not __libc_reallocarray, which glibc's other libraries use: it calls the plain realloc. */
static bool is_glibcs_private_entry(const char *name)
{
	const char *prefix = families[FAMILY_GLIBC].prefix;

	return g_str_has_prefix(name, prefix) && !g_str_has_suffix(name, "reallocarray") &&
	       lists(standard_signatures, name + strlen(prefix));
}

static bool is_prefixed_entry(const struct allocator_family *family, const char *name)
{
	if (!g_str_has_prefix(name, family->prefix))
		return false;
	name += strlen(family->prefix);
	return lists(standard_signatures, name) || lists(family->extras, name);
}

bool module_is_library_of(const char *file_name, enum family_id family)
{
	return g_str_has_prefix(file_name, "lib") &&
	       g_str_has_prefix(file_name + strlen("lib"), families[family].name);
}

static unsigned read_needed_families(const struct elf_file *file)
{
	g_autoptr(GPtrArray) needed = elf_file_needed(file);
	unsigned bits = 0;

	for (guint i = 0; i < needed->len; i++) {
		for (int family = 0; family < FAMILY_COUNT; family++)
			bits |= (unsigned)module_is_library_of(needed->pdata[i], family) << family;
	}
	return bits;
}

static void read_linkage(struct module *module, const struct elf_file *file)
{
	bool exports_api = false, is_python = false, is_free_threaded = false, is_loader = false;
	struct elf_symbol symbol;

	for (int i = 0; elf_file_symbol(file, ELF_DYNSYM, i, &symbol); i++) {
		if (symbol.defined) {
			module->exports_malloc |= strcmp(symbol.name, "malloc") == 0;
			exports_api |= g_str_has_prefix(symbol.name, "accountd_");
			is_loader |= strcmp(symbol.name, "_rtld_global") == 0;
			is_python |= strcmp(symbol.name, "_PyEval_EvalFrameDefault") == 0;
			is_free_threaded |= strcmp(symbol.name, "_Py_DecRefShared") == 0;
		} else if (is_glibcs_private_entry(symbol.name)) {
			module->imported_families |= 1U << FAMILY_GLIBC;
		} else if (is_prefixed_entry(&families[FAMILY_MIMALLOC], symbol.name)) {
			module->imported_families |= 1U << FAMILY_MIMALLOC;
		} else if (is_prefixed_entry(&families[FAMILY_TCMALLOC], symbol.name)) {
			module->imported_families |= 1U << FAMILY_TCMALLOC;
		} else if (!symbol.weak && lists(families[FAMILY_JEMALLOC].extras, symbol.name)) {
			/* A weak import only tests for jemalloc. */
			module->imported_families |= 1U << FAMILY_JEMALLOC;
		}
	}
	/* Before glibc 2.32 the loader exports the malloc that it uses until libc is ready. */
	module->exports_malloc &= !is_loader;
	/* Those are the names by which a wrapper of malloc forwards to glibc. */
	if (module->exports_malloc)
		module->imported_families &= ~(1U << FAMILY_GLIBC);
	module->is_shim = module->exports_malloc && exports_api;
	module->is_python_with_gil = is_python && !is_free_threaded;
}

/* Returns the slot's distance from where the file's first byte would be mapped, or 0. */
static uint64_t find_malloc_slot(const struct elf_file *file)
{
	g_autoptr(GArray) slots = elf_file_slots(file);
	uint64_t shift = 0;

	for (guint i = file->segments->len; i-- > 0;) {
		const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);

		if (segment->p_flags & PF_X)
			shift = segment->p_vaddr - segment->p_offset;
	}
	for (guint i = 0; i < slots->len; i++) {
		const struct elf_slot *slot = &g_array_index(slots, struct elf_slot, i);

		if (strcmp(slot->symbol.name, "malloc") == 0)
			return slot->address - shift;
	}
	return 0;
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

/* Only names that are peculiar to jemalloc reveal a prefix: Redis's zmalloc is a wrapper. */
static void propose_prefixes(struct module_reader *reader, const char *name)
{
	static const char *const endings[] = { "mallocx", "sdallocx", "mallctl", "malloc_conf" };

	for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
		if (g_str_has_suffix(name, endings[i]))
			propose_prefix(reader, name, strlen(name) - strlen(endings[i]));
	}
}

static void read_functions(struct module_reader *reader, const struct elf_file *file,
			   enum elf_table table)
{
	struct elf_symbol symbol;
	uint64_t offset;

	for (int i = 0; elf_file_symbol(file, table, i, &symbol); i++) {
		struct function function = { symbol.address, symbol.size };

		if (!symbol.defined)
			continue;
		propose_prefixes(reader, symbol.name);
		/* jemalloc's batch_alloc calls mallocx, which does not show that the program does.
		 */
		if (g_str_has_suffix(symbol.name, "je_batch_alloc") ||
		    strcmp(symbol.name, "batch_alloc") == 0)
			g_array_append_val(reader->inner_callers, function);
		/* Global symbols come last, and replace a local one of the same name. */
		if (symbol.is_function && elf_file_offset_of(reader->file, symbol.address, &offset))
			g_hash_table_insert(reader->functions, (char *)symbol.name,
					    g_memdup2(&function, sizeof(function)));
	}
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
	return code_refers_to(reader->file, functions, reader->inner_callers);
}

static bool is_malloc_claimed(const struct module *module)
{
	for (guint i = 0; i < module->implementations->len; i++) {
		if (g_array_index(module->implementations, struct implementation, i).has_malloc)
			return true;
	}
	return false;
}

/* Returns whether it was added. One with no entry points is added only as a last resort. */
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
	if (!code_is_native(reader->file)) {
		g_array_set_size(found.entries, 0);
		found.obstacle = OBSTACLE_FOREIGN_CODE;
	}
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
	/* Shortest first, so that an unprefixed jemalloc is the one that claims plain malloc. */
	g_ptr_array_sort(reader->prefixes, compare_lengths);
	for (guint i = 0; i < reader->prefixes->len; i++)
		added |= add_implementation(reader, family, reader->prefixes->pdata[i], false);
	if (!added)
		add_implementation(reader, family, reader->fingerprints.jemalloc_prefix, true);
}

static void add_families(struct module_reader *reader, const struct target *target)
{
	struct elf_file *debug = NULL;

	reader->functions = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	reader->inner_callers = g_array_new(false, false, sizeof(struct function));
	reader->prefixes = g_ptr_array_new_with_free_func(g_free);
	read_functions(reader, reader->file, ELF_DYNSYM);
	read_functions(reader, reader->file, ELF_SYMTAB);
	/* glibc exports every entry point, so its large debug file would add nothing. */
	if (!reader->file->tables[ELF_SYMTAB] &&
	    !g_hash_table_contains(reader->functions, "__libc_malloc") &&
	    (debug = debugfile_open(target, reader->file)))
		read_functions(reader, debug, ELF_SYMTAB);
	for (int family = 0; family < FAMILY_COUNT; family++) {
		if (reader->fingerprints.found[family])
			add_family(reader, family);
	}
	g_ptr_array_unref(reader->prefixes);
	g_array_unref(reader->inner_callers);
	g_hash_table_unref(reader->functions);
	elf_file_close(debug);
}

static void *read_module(struct elf_file *file, const struct target *target)
{
	struct module *module = g_atomic_rc_box_new0(struct module);
	struct module_reader reader = { .module = module,
					.file = file,
					.fingerprints = fingerprints_find(file) };

	module->implementations = g_array_new(false, false, sizeof(struct implementation));
	g_strlcpy(module->settings_prefix, reader.fingerprints.jemalloc_prefix,
		  sizeof(module->settings_prefix));
	read_linkage(module, file);
	module->needed_families = read_needed_families(file);
	if (memchr(reader.fingerprints.found, true, sizeof(reader.fingerprints.found)))
		add_families(&reader, target);
	if (reader.fingerprints.found[FAMILY_GLIBC])
		module->malloc_slot = find_malloc_slot(file);
	elf_file_close(file);
	return module;
}

struct module *module_of_unrecognised(enum family_id family, bool has_malloc)
{
	struct module *module = g_atomic_rc_box_new0(struct module);
	struct implementation implementation = { .family = family,
						 .entries = g_array_new(false, false,
									sizeof(struct entry)),
						 .obstacle = OBSTACLE_UNRECOGNISED,
						 .has_malloc = has_malloc,
						 .referenced = true };

	module->implementations = g_array_new(false, false, sizeof(implementation));
	g_array_append_val(module->implementations, implementation);
	return module;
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
}

void module_unref(void *module)
{
	g_atomic_rc_box_release_full(module, clear_module);
}

const struct elf_analysis module_analysis = { read_module, module_unref, 4096 };
