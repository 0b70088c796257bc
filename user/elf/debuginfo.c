#include "elf/debuginfo.h"

#include "base/text.h"
#include "elf/debugfile.h"
#include "elf/lines.h"
#include "elf/names.h"
#include "elf/ranges.h"

struct debuginfo {
	struct elf_file *file;
	char *module; /* its path, cleaned */

	GMutex lock; /* over all below, and over libelf's state in the file */
	struct elf_file *debug;
	GArray *symbols; /* ranges whose value is a name; NULL until the first look-up */
	struct lines *lines;
	GHashTable *frames; /* an address, to its GArray */
	GStringChunk *strings;
};

static void *open_debuginfo(struct elf_file *file, const struct target *target)
{
	struct debuginfo *info = g_atomic_rc_box_new0(struct debuginfo);

	(void)target;
	info->file = file;
	info->module = text_clean(file->path, -1);
	info->frames = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	info->strings = g_string_chunk_new(4096);
	g_mutex_init(&info->lock);
	return info;
}

static void clear_debuginfo(void *data)
{
	struct debuginfo *info = data;

	lines_close(info->lines);
	elf_file_close(info->file);
	elf_file_close(info->debug);
	g_clear_pointer(&info->symbols, g_array_unref);
	g_hash_table_unref(info->frames);
	g_string_chunk_free(info->strings);
	g_mutex_clear(&info->lock);
	g_free(info->module);
}

void debuginfo_unref(void *debuginfo)
{
	if (debuginfo)
		g_atomic_rc_box_release_full(debuginfo, clear_debuginfo);
}

/* Few are cached, because each holds descriptors and may hold a great deal of DWARF. */
const struct elf_analysis debuginfo_analysis = { open_debuginfo, debuginfo_unref, 64 };

uint64_t debuginfo_address_of(const struct debuginfo *info, uint64_t offset)
{
	uint64_t address;

	return elf_file_address_of(info->file, offset, &address) ? address : offset;
}

static void add_symbols(GArray *symbols, const struct elf_file *file, enum elf_table table)
{
	struct elf_symbol symbol;

	for (int i = 0; elf_file_symbol(file, table, i, &symbol); i++) {
		if (symbol.is_function && *symbol.name)
			ranges_add(symbols, symbol.address, symbol.address + symbol.size,
				   (uintptr_t)symbol.name);
	}
}

static void load(struct debuginfo *info, const struct target *target)
{
	info->symbols = ranges_new();
	info->lines = lines_open(info->file, target, info->file->path);
	if (!info->lines && (info->debug = debugfile_open(target, info->file))) {
		info->lines = lines_open(info->debug, target, info->file->path);
		add_symbols(info->symbols, info->debug, ELF_SYMTAB);
	}
	add_symbols(info->symbols, info->file, ELF_SYMTAB);
	add_symbols(info->symbols, info->file, ELF_DYNSYM);
	ranges_sort(info->symbols);
}

static const char *keep(struct debuginfo *info, char *text)
{
	const char *kept = g_string_chunk_insert_const(info->strings, text);

	g_free(text);
	return kept;
}

static const char *keep_path(struct debuginfo *info, const struct source_line *line)
{
	bool relative = line->file[0] != '/' && line->folder && line->folder[0] == '/';
	g_autofree char *path =
		relative ? g_canonicalize_filename(line->file, line->folder) : g_strdup(line->file);

	return keep(info, text_clean(path, PATH_MAX));
}

static GArray *resolve(struct debuginfo *info, const struct target *target, uint64_t address)
{
	g_autoptr(GArray) lines = g_array_new(FALSE, TRUE, sizeof(struct source_line));
	GArray *frames = g_array_new(FALSE, FALSE, sizeof(struct frame));

	if (!info->symbols)
		load(info, target);
	if (info->lines)
		lines_find(info->lines, address, lines);
	g_array_set_size(lines, MAX(lines->len, 1));

	struct source_line *outermost = &g_array_index(lines, struct source_line, lines->len - 1);
	const struct indexed_range *symbol = ranges_find(info->symbols, address);

	/* DWARF gives a C++ function with internal linkage only its bare name. */
	if (symbol && (!outermost->function || (!names_is_mangled(outermost->function) &&
						names_is_mangled((const char *)symbol->value))))
		outermost->function = (const char *)symbol->value;
	for (unsigned i = 0; i < lines->len; i++) {
		const struct source_line *line = &g_array_index(lines, struct source_line, i);
		struct frame frame = {
			.function =
				line->function ? keep(info, names_readable(line->function)) : NULL,
			.file = line->file ? keep_path(info, line) : NULL,
			.module = info->module,
			.build_id = info->file->build_id,
			.offset = address,
			.line = MAX(line->line, 0),
			.inlined = line != outermost,
		};

		frame.wrapper = names_is_wrapper(&frame);
		g_array_append_val(frames, frame);
	}
	return frames;
}

const GArray *debuginfo_frames(struct debuginfo *info, const struct target *target,
			       uint64_t address)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&info->lock);
	GArray *frames = g_hash_table_lookup(info->frames, GSIZE_TO_POINTER(address));

	if (!frames) {
		frames = resolve(info, target, address);
		g_hash_table_insert(info->frames, GSIZE_TO_POINTER(address), frames);
	}
	return frames;
}
