#include "runtimes/cxx_types.h"

#define HAVE_DECL_BASENAME 1 /* or libiberty declares another */
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

#include "base/text.h"
#include "target/ranges.h"

enum { NAME_BYTES = 120, MANGLED_BYTES = 1024, MOST_VTABLES = 8192, ARRAY_PROBE_BYTES = 1024 };

struct cxx_class {
	char name[NAME_BYTES], array_name[NAME_BYTES + 2];
};

struct cxx_types {
	struct memory *memory;
	GArray *constants;   /* struct address_range: the modules' mappings that are not writable */
	GHashTable *classes; /* by vptr; NULL for a word that is none */
};

struct cxx_types *cxx_types_new(struct memory *memory)
{
	g_autoptr(GHashTable) modules = g_hash_table_new(NULL, NULL);
	const GArray *maps = memory_maps(memory);
	const struct mapping *all = (const struct mapping *)maps->data;
	struct cxx_types types = { memory, address_ranges_new(),
				   g_hash_table_new_full(NULL, NULL, NULL, g_free) };

	for (guint i = 0; i < maps->len; i++) {
		if (all[i].inode && all[i].executable)
			g_hash_table_add(modules, GSIZE_TO_POINTER(all[i].inode));
	}
	for (guint i = 0; i < maps->len; i++) {
		if (!all[i].writable && !all[i].shared &&
		    g_hash_table_contains(modules, GSIZE_TO_POINTER(all[i].inode)))
			address_ranges_add(types.constants, all[i].start, all[i].end);
	}
	return g_memdup2(&types, sizeof(types));
}

void cxx_types_free(struct cxx_types *types)
{
	g_array_unref(types->constants);
	g_hash_table_unref(types->classes);
	g_free(types);
}

/* A pointer that is stored among the constants, and leads to them; else 0. */
static uint64_t follow(const struct cxx_types *types, uint64_t address)
{
	uint64_t pointer = address_ranges_contain(types->constants, address)
				   ? memory_word(types->memory, address)
				   : 0;

	return address_ranges_contain(types->constants, pointer) ? pointer : 0;
}

/* Returns the typeinfo, or 0. */
static uint64_t read_mangled(const struct cxx_types *types, uint64_t vptr, char *mangled)
{
	uint64_t typeinfo = follow(types, vptr - 8);
	uint64_t name = typeinfo ? follow(types, typeinfo + 8) : 0;

	return name && !memory_word(types->memory, vptr - 16) &&
			       memory_read_string(types->memory, name, mangled, MANGLED_BYTES)
		       ? typeinfo
		       : 0;
}

struct demangling {
	GString *text;
	jmp_buf enough;
};

/* A short name can expand to gigabytes. The demangler holds nothing, so it is safe to leave. */
static void take_piece(const char *piece, size_t bytes, void *context)
{
	struct demangling *demangling = context;

	if (g_string_append_len(demangling->text, piece, (gssize)bytes)->len > MANGLED_BYTES)
		longjmp(demangling->enough, 1);
}

static bool demangle(const char *mangled, GString *text)
{
	struct demangling demangling = { .text = text };

	if (setjmp(demangling.enough))
		return true;
	/* A star marks a class that is local to its file. */
	return cplus_demangle_v3_callback(mangled + (mangled[0] == '*'), DMGL_TYPES, take_piece,
					  &demangling);
}

/* make_shared() puts its object in one block with the counts, whose first argument names it. */
static void unwrap_shared(GString *name)
{
	const char *argument = strchr(name->str, '<');
	int depth = 0;

	if (!g_str_has_prefix(name->str, "std::_Sp_counted_ptr_inplace<") &&
	    !g_str_has_prefix(name->str, "std::__1::__shared_ptr_emplace<"))
		return;
	g_string_erase(name, 0, argument + 1 - name->str);
	for (size_t i = 0; i < name->len; i++) {
		depth += !!strchr("<(", name->str[i]) - !!strchr(">)", name->str[i]);
		if (name->str[i] == ',' && !depth)
			g_string_truncate(name, i);
	}
}

/* Writes the standard library's types as a program does, and marks a name that is still cut. */
static char *shorten(const char *name)
{
	static const char defaults[] =
		", std::(?:__1::)?(?:allocator|char_traits|less|hash|equal_to|default_delete)"
		"(<(?:[^<>]++|(?1))*+>) ?|(?<=std::)__(?:cxx11|1)::";
	static GRegex *regex;

	if (g_once_init_enter(&regex))
		g_once_init_leave(&regex, g_regex_new(defaults, 0, 0, NULL));

	g_autofree char *clean = text_clean(name, -1);
	g_autofree char *plain = g_regex_replace_literal(regex, clean, -1, 0, "", 0, NULL);
	g_autoptr(GString) text = g_string_new(plain ?: clean);
	char start[NAME_BYTES - sizeof("…")];

	g_string_replace(text, "std::basic_string<char>", "std::string", 0);
	text_copy(start, sizeof(start), text->str, -1);
	return g_strconcat(start, text->len < sizeof(start) ? "" : "…", NULL);
}

static struct cxx_class *read_class(const struct cxx_types *types, uint64_t vptr)
{
	char mangled[MANGLED_BYTES], kind[MANGLED_BYTES];
	uint64_t typeinfo = read_mangled(types, vptr, mangled);
	g_autoptr(GString) name = g_string_new(NULL);
	struct cxx_class class;

	if (!typeinfo || !read_mangled(types, follow(types, typeinfo), kind) ||
	    !g_str_has_prefix(kind, "N10__cxxabiv1") || !demangle(mangled, name))
		return NULL;
	unwrap_shared(name);

	g_autofree char *shortened = shorten(name->str);

	g_strlcpy(class.name, shortened, sizeof(class.name));
	g_snprintf(class.array_name, sizeof(class.array_name), "%s[]", class.name);
	return g_memdup2(&class, sizeof(class));
}

/* A vector's buffer begins with its first element. The second gives it away. */
static bool is_array(struct memory *memory, uint64_t block, uint64_t block_bytes, uint64_t vptr)
{
	uint64_t words[ARRAY_PROBE_BYTES / 8];

	if (block_bytes < 2 * sizeof(words) || !memory_peek(memory, block, words, sizeof(words)))
		return false;
	for (size_t i = 1; i < G_N_ELEMENTS(words); i++) {
		if (words[i] == vptr)
			return true;
	}
	return false;
}

const char *cxx_types_name(struct cxx_types *types, uint64_t block, uint64_t block_bytes,
			   uint64_t first_word)
{
	void *key = GSIZE_TO_POINTER(first_word);
	struct cxx_class *class = NULL;

	if (first_word % 8 || !address_ranges_contain(types->constants, first_word))
		return NULL;
	if (!g_hash_table_lookup_extended(types->classes, key, NULL, (void **)&class) &&
	    g_hash_table_size(types->classes) < MOST_VTABLES)
		g_hash_table_insert(types->classes, key, class = read_class(types, first_word));
	if (!class)
		return NULL;
	return is_array(types->memory, block, block_bytes, first_word) ? class->array_name
								       : class->name;
}
