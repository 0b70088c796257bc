#include "elf/binary.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "elf/debugfile.h"
#include "elf/lines.h"
#include "elf/names.h"
#include "elf/ranges.h"

struct elf_file {
	int fd;
	Elf *elf; /* NULL if there is no such file */
	Dwarf *dwarf;
};

struct binary {
	char *path; /* raw */
	char *module;
	char *build_id;

	GMutex lock; /* over all below */
	struct elf_file own, debug, shared;
	GArray *symbols; /* ranges, to the address of a name; NULL until the first look-up */
	struct lines *lines;
	GHashTable *frames; /* an address, to its GArray */
	GStringChunk *strings;
};

static bool file_adopt(struct elf_file *file, int fd)
{
	if (fd < 0)
		return false;
	elf_version(EV_CURRENT);
	file->fd = fd;
	file->elf = elf_begin(fd, ELF_C_READ, NULL);
	if (elf_kind(file->elf) == ELF_K_ELF)
		return true;
	elf_end(g_steal_pointer(&file->elf));
	close(fd);
	return false;
}

static void file_close(struct elf_file *file)
{
	if (!file->elf)
		return;
	dwarf_end(file->dwarf);
	elf_end(file->elf);
	close(file->fd);
}

struct binary *binary_adopt(int fd, const char *path)
{
	struct elf_file own = { 0 };

	if (!file_adopt(&own, fd))
		return NULL;

	struct binary *binary = g_atomic_rc_box_new0(struct binary);

	binary->own = own;
	binary->path = g_strdup(path);
	binary->module = text_clean(path, -1);
	binary->build_id = debugfile_build_id(own.elf);
	binary->frames = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	binary->strings = g_string_chunk_new(4096);
	g_mutex_init(&binary->lock);
	return binary;
}

struct binary *binary_ref(struct binary *binary)
{
	return g_atomic_rc_box_acquire(binary);
}

static void clear_binary(void *data)
{
	struct binary *binary = data;

	lines_close(binary->lines);
	file_close(&binary->own);
	file_close(&binary->debug);
	file_close(&binary->shared);
	if (binary->symbols)
		g_array_unref(binary->symbols);
	g_hash_table_unref(binary->frames);
	g_string_chunk_free(binary->strings);
	g_mutex_clear(&binary->lock);
	g_free(binary->path);
	g_free(binary->module);
	g_free(binary->build_id);
}

void binary_unref(struct binary *binary)
{
	if (binary)
		g_atomic_rc_box_release_full(binary, clear_binary);
}

const char *binary_build_id(const struct binary *binary)
{
	return binary->build_id;
}

uint64_t binary_address_of(struct binary *binary, uint64_t file_offset)
{
	uint64_t address = file_offset;
	GElf_Phdr segment;

	g_mutex_lock(&binary->lock);
	for (int i = 0; gelf_getphdr(binary->own.elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && file_offset - segment.p_offset < segment.p_filesz)
			address = file_offset - segment.p_offset + segment.p_vaddr;
	}
	g_mutex_unlock(&binary->lock);
	return address;
}

static void add_symbols(GArray *symbols, Elf *elf, unsigned section_type)
{
	GElf_Shdr header;
	GElf_Sym symbol;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != section_type)
			continue;

		Elf_Data *data = elf_getdata(section, NULL);

		for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
			const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);

			if (name && *name && symbol.st_shndx != SHN_UNDEF &&
			    GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
				ranges_add(symbols, symbol.st_value,
					   symbol.st_value + symbol.st_size, (uintptr_t)name);
		}
	}
}

/* Also reads its header. Empty if either is damaged. */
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
static bool attach_shared(struct binary *binary, const struct target *target, Dwarf *dwarf)
{
	const char *name;
	const void *build_id;
	ssize_t id_bytes = dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &build_id);

	if (id_bytes <= 0)
		return id_bytes == 0;

	g_autofree char *folder = g_path_get_dirname(binary->path);
	g_autofree char *path = g_build_filename(name[0] == '/' ? "/" : folder, name, NULL);

	if (!file_adopt(&binary->shared, debugfile_open_shared(target, path, build_id, id_bytes)))
		return false;
	binary->shared.dwarf = open_dwarf(binary->shared.elf);
	dwarf_setalt(dwarf, binary->shared.dwarf);
	/* A shared file that names yet another would send libdw looking too. */
	return binary->shared.dwarf &&
	       dwelf_dwarf_gnu_debugaltlink(binary->shared.dwarf, &name, &build_id) == 0;
}

static bool has_units(Dwarf *dwarf)
{
	Dwarf_Off next;

	return dwarf && dwarf_nextcu(dwarf, 0, &next, NULL, NULL, NULL, NULL) == 0;
}

static void load(struct binary *binary, const struct target *target)
{
	Dwarf *dwarf = binary->own.dwarf = open_dwarf(binary->own.elf);

	binary->symbols = ranges_new();
	if (!has_units(dwarf) &&
	    file_adopt(&binary->debug, debugfile_open(target, binary->own.elf, binary->path))) {
		dwarf = binary->debug.dwarf = open_dwarf(binary->debug.elf);
		add_symbols(binary->symbols, binary->debug.elf, SHT_SYMTAB);
	}
	add_symbols(binary->symbols, binary->own.elf, SHT_SYMTAB);
	add_symbols(binary->symbols, binary->own.elf, SHT_DYNSYM);
	ranges_sort(binary->symbols);
	if (has_units(dwarf) && attach_shared(binary, target, dwarf))
		binary->lines = lines_open(dwarf);
}

static const char *keep(struct binary *binary, char *text)
{
	const char *kept = g_string_chunk_insert_const(binary->strings, text);

	g_free(text);
	return kept;
}

static const char *keep_path(struct binary *binary, const struct source_line *line)
{
	bool relative = line->file[0] != '/' && line->folder && line->folder[0] == '/';
	g_autofree char *path =
		relative ? g_canonicalize_filename(line->file, line->folder) : g_strdup(line->file);

	return keep(binary, text_clean(path, PATH_MAX));
}

static GArray *resolve(struct binary *binary, const struct target *target, uint64_t address)
{
	g_autoptr(GArray) lines = g_array_new(FALSE, TRUE, sizeof(struct source_line));
	GArray *frames = g_array_new(FALSE, FALSE, sizeof(struct frame));

	if (!binary->symbols)
		load(binary, target);
	if (binary->lines)
		lines_find(binary->lines, address, lines);
	g_array_set_size(lines, MAX(lines->len, 1));

	struct source_line *outermost = &g_array_index(lines, struct source_line, lines->len - 1);
	const struct indexed_range *symbol = ranges_find(binary->symbols, address);

	/* DWARF gives a C++ function with internal linkage only its bare name. */
	if (symbol && (!outermost->function || (!names_is_mangled(outermost->function) &&
						names_is_mangled((const char *)symbol->value))))
		outermost->function = (const char *)symbol->value;
	for (unsigned i = 0; i < lines->len; i++) {
		const struct source_line *line = &g_array_index(lines, struct source_line, i);
		struct frame frame = {
			.function = line->function ? keep(binary, names_readable(line->function))
						   : NULL,
			.file = line->file ? keep_path(binary, line) : NULL,
			.module = binary->module,
			.build_id = binary->build_id,
			.offset = address,
			.line = MAX(line->line, 0),
			.inlined = line != outermost,
		};

		frame.wrapper = names_is_wrapper(&frame);
		g_array_append_val(frames, frame);
	}
	return frames;
}

const GArray *binary_frames(struct binary *binary, const struct target *target, uint64_t address)
{
	g_mutex_lock(&binary->lock);

	GArray *frames = g_hash_table_lookup(binary->frames, GSIZE_TO_POINTER(address));

	if (!frames) {
		frames = resolve(binary, target, address);
		g_hash_table_insert(binary->frames, GSIZE_TO_POINTER(address), frames);
	}
	g_mutex_unlock(&binary->lock);
	return frames;
}
