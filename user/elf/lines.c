/*
 * libdw's own look-ups need .debug_aranges, which clang leaves out, and walk a whole unit for each
 * address. So units are indexed here, and a unit's functions when it is first asked about.
 */
#include "elf/lines.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <string.h>

#include "elf/debugfile.h"
#include "elf/names.h"
#include "elf/ranges.h"

enum { MAX_NESTING = 128 };

struct lines {
	Dwarf *dwarf;
	struct elf_file *shared_file; /* made by dwz; or NULL */
	Dwarf *shared;
	GArray *units;	       /* ranges whose value is the offset of a unit's entry */
	GHashTable *functions; /* for each such offset, the ranges of the unit's functions */
};

static void add_ranges(GArray *ranges, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		ranges_add(ranges, start, end, dwarf_dieoffset(die));
}

/* Returns the name, and fills in the header. The name is empty if either is damaged. */
static const char *section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *header)
{
	size_t names;
	const char *name = elf_getshdrstrndx(elf, &names) == 0 && gelf_getshdr(section, header)
				   ? elf_strptr(elf, names, header->sh_name)
				   : NULL;

	return name ? name : "";
}

/* Before 0.189, libdw reads past a section of strings whose last one has no end. */
static bool strings_are_terminated(Elf *elf)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *name = section_name(elf, section, &header);
		bool of_strings = strstr(name, "debug_line_str") ||
				  (strstr(name, "debug_str") && !strstr(name, "_offsets"));
		const Elf_Data *data = of_strings ? elf_getdata(section, NULL) : NULL;

		if (data && data->d_buf && data->d_size &&
		    ((const char *)data->d_buf)[data->d_size - 1])
			return false;
	}
	return true;
}

/* libdw reads and decompresses every section that it knows, except one marked as empty. */
static void hide_unused_sections(Elf *elf)
{
	static const char *const unused[] = { "debug_loc",     "debug_loclists", "debug_macro",
					      "debug_macinfo", "debug_frame",	 "debug_aranges",
					      "debug_pubnames" };
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *name = section_name(elf, section, &header);

		for (size_t i = 0; i < G_N_ELEMENTS(unused); i++) {
			if (g_str_has_suffix(name, unused[i])) {
				header.sh_type = SHT_NOBITS;
				gelf_update_shdr(section, &header);
			}
		}
	}
}

static Dwarf *open_dwarf(Elf *elf)
{
	hide_unused_sections(elf);

	/* This also decompresses the sections, so it comes before the look at the strings. */
	Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);

	if (!dwarf || strings_are_terminated(elf))
		return dwarf;
	dwarf_end(dwarf);
	return NULL;
}

/* Left to itself, libdw would open the shared file's path in the collector's own root. */
static bool attach_shared(struct lines *lines, const struct target *target, const char *module_path)
{
	const char *name;
	const void *id;
	ssize_t id_bytes = dwelf_dwarf_gnu_debugaltlink(lines->dwarf, &name, &id);

	if (id_bytes <= 0)
		return id_bytes == 0;

	g_autofree char *build_id = elf_format_build_id(id, id_bytes);
	g_autofree char *folder = g_path_get_dirname(module_path);
	g_autofree char *path = g_build_filename(name[0] == '/' ? "/" : folder, name, NULL);

	if (!build_id || !(lines->shared_file = debugfile_open_shared(target, path, build_id)))
		return false;
	lines->shared = open_dwarf(lines->shared_file->elf);
	dwarf_setalt(lines->dwarf, lines->shared);
	/* A shared file that names yet another would also make libdw open a path. */
	return lines->shared && dwelf_dwarf_gnu_debugaltlink(lines->shared, &name, &id) == 0;
}

struct lines *lines_open(const struct elf_file *file, const struct target *target,
			 const char *module_path)
{
	struct lines *lines = g_new0(struct lines, 1);
	Dwarf *dwarf = lines->dwarf = open_dwarf(file->elf);
	Dwarf_Off next;
	size_t header_bytes;
	Dwarf_Die unit;

	lines->units = ranges_new();
	lines->functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	if (!dwarf || dwarf_nextcu(dwarf, 0, &next, NULL, NULL, NULL, NULL) ||
	    !attach_shared(lines, target, module_path)) {
		lines_close(lines);
		return NULL;
	}
	for (Dwarf_Off at = 0; dwarf_nextcu(dwarf, at, &next, &header_bytes, NULL, NULL, NULL) == 0;
	     at = next) {
		if (dwarf_offdie(dwarf, at + header_bytes, &unit))
			add_ranges(lines->units, &unit);
	}
	ranges_sort(lines->units);
	return lines;
}

void lines_close(struct lines *lines)
{
	if (!lines)
		return;
	dwarf_end(lines->dwarf);
	dwarf_end(lines->shared);
	elf_file_close(lines->shared_file);
	g_array_unref(lines->units);
	g_hash_table_unref(lines->functions);
	g_free(lines);
}

/* A function may stand at any depth: in a namespace, in a class, or in another function. */
static GArray *index_functions(Dwarf_Die *unit)
{
	GArray *functions = ranges_new();
	Dwarf_Die path[MAX_NESTING];
	int depth = dwarf_child(unit, &path[0]) == 0 ? 0 : -1;

	while (depth >= 0) {
		int tag = dwarf_tag(&path[depth]);

		if (tag == DW_TAG_subprogram)
			add_ranges(functions, &path[depth]);
		if (tag != DW_TAG_inlined_subroutine && depth + 1 < MAX_NESTING &&
		    dwarf_child(&path[depth], &path[depth + 1]) == 0) {
			depth++;
			continue;
		}
		while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0)
			depth--;
	}
	ranges_sort(functions);
	return functions;
}

static bool find_function(struct lines *lines, Dwarf_Die *unit, uint64_t address, Dwarf_Die *found)
{
	void *key = GSIZE_TO_POINTER(dwarf_dieoffset(unit));
	GArray *functions = g_hash_table_lookup(lines->functions, key);

	if (!functions) {
		functions = index_functions(unit);
		g_hash_table_insert(lines->functions, key, functions);
	}

	const struct indexed_range *range = ranges_find(functions, address);

	return range && dwarf_offdie(lines->dwarf, range->value, found);
}

static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
	Dwarf_Die child;

	for (int end = dwarf_child(scope, &child); !end; end = dwarf_siblingof(&child, &child)) {
		if (dwarf_haspc(&child, address) == 1) {
			*scope = child;
			return true;
		}
	}
	return false;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static const char *function_name(Dwarf_Die *die)
{
	const char *linkage = text_of(die, DW_AT_linkage_name);

	if (!linkage)
		linkage = text_of(die, DW_AT_MIPS_linkage_name);
	/* A C function's linkage name is an alias, such as glibc's __GI_ forms. */
	if (linkage && names_is_mangled(linkage))
		return linkage;
	return text_of(die, DW_AT_name);
}

static void locate_call(Dwarf_Die *unit, Dwarf_Die *inlined, struct source_line *caller)
{
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word file, line;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
	    dwarf_getsrcfiles(unit, &files, NULL) == 0)
		caller->file = dwarf_filesrc(files, file, NULL, NULL);
	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) == 0)
		caller->line = (int)MIN(line, G_MAXINT);
}

void lines_find(struct lines *lines, uint64_t address, GArray *found)
{
	const struct indexed_range *range = ranges_find(lines->units, address);
	unsigned first = found->len;
	Dwarf_Die unit, scope;

	if (!range || !dwarf_offdie(lines->dwarf, range->value, &unit))
		return;

	struct source_line at = { .folder = text_of(&unit, DW_AT_comp_dir) };

	if (find_function(lines, &unit, address, &scope)) {
		at.function = function_name(&scope);
		for (int depth = 0; depth < MAX_NESTING && enter_scope(&scope, address); depth++) {
			if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
				continue;
			locate_call(&unit, &scope, &at);
			g_array_insert_val(found, first, at);
			at = (struct source_line){ function_name(&scope), at.folder, NULL, 0 };
		}
	}

	Dwarf_Line *line = dwarf_getsrc_die(&unit, address);

	if (line && dwarf_lineno(line, &at.line) == 0)
		at.file = dwarf_linesrc(line, NULL, NULL);
	g_array_insert_val(found, first, at);
}
