#include "base/name_groups.h"

#include <string.h>

/* Fewer names than this can have the same length by chance. */
enum { LEAST_RANDOM_NAMES = 6 };

static const char DIGITS[] = "0123456789";

/* Names that differ only in their numbers, and the names of one length. */
struct name_series {
	GString *pattern;
	GHashTable *shapes; /* of the second kind only: what its names are without their numbers */
};

static void series_free(void *data)
{
	struct name_series *series = data;

	g_string_free(series->pattern, TRUE);
	g_clear_pointer(&series->shapes, g_hash_table_unref);
	g_free(series);
}

static struct name_series *series_of(GHashTable *all, const char *key, const char *name)
{
	struct name_series *series = g_hash_table_lookup(all, key);

	if (!series) {
		series = g_new0(struct name_series, 1);
		series->pattern = g_string_new(name);
		g_hash_table_insert(all, (char *)key, series);
	}
	return series;
}

/* The length of the number, or of the `*` that stands for one, with which the text begins. */
static size_t number_length(const char *text)
{
	return strspn(text, "*0123456789");
}

static const char *shape_of(GStringChunk *strings, const char *name)
{
	g_autofree char *shape = g_strdup(name);
	char *out = shape;

	for (size_t length; *name; name += MAX(length, 1)) {
		length = number_length(name);
		*out++ = *(length ? DIGITS : name);
	}
	*out = '\0';
	return g_string_chunk_insert_const(strings, shape);
}

/* The name has the pattern's shape. Each number in which they differ becomes `*`. */
static void widen_numbers(GString *pattern, const char *name)
{
	for (size_t at = 0; *name;) {
		size_t ours = number_length(pattern->str + at), theirs = number_length(name);

		if (ours != theirs || strncmp(pattern->str + at, name, ours) != 0) {
			g_string_insert_c(g_string_erase(pattern, (gssize)at, (gssize)ours),
					  (gssize)at, '*');
			ours = 1;
		}
		at += MAX(ours, 1);
		name += MAX(theirs, 1);
	}
}

/* The name has the pattern's length. Each character in which they differ becomes `*`. */
static void widen_characters(GString *pattern, const char *name)
{
	for (size_t i = 0; i < pattern->len; i++) {
		if (pattern->str[i] != name[i])
			pattern->str[i] = '*';
	}
}

static const char *with_one_star(GStringChunk *strings, const char *pattern)
{
	g_autofree char *text = g_strdup_printf("%.*s%s", (int)strcspn(pattern, "*"), pattern,
						strrchr(pattern, '*'));

	return g_string_chunk_insert_const(strings, text);
}

/* The first folder is part of the key, so that a pattern says at least where its files are. */
static const char *length_key_of(GStringChunk *strings, const struct series_member *member)
{
	const char *name = member->name;
	g_autofree char *key =
		g_strdup_printf("%zu %" G_GUINT64_FORMAT " %.*s", strlen(name), member->size,
				name[0] == '/' ? (int)strcspn(name + 1, "/:") + 1 : 0, name);

	return g_string_chunk_insert_const(strings, key);
}

static struct series_member *member_at(GArray *members, size_t index)
{
	return (void *)(members->data + index * g_array_get_element_size(members));
}

GStringChunk *name_groups_find(GArray *members)
{
	g_autoptr(GHashTable) by_shape = g_hash_table_new_full(NULL, NULL, NULL, series_free);
	g_autoptr(GHashTable) by_length = g_hash_table_new_full(NULL, NULL, NULL, series_free);
	g_autoptr(GPtrArray) found = g_ptr_array_new(); /* both series of each member */
	GStringChunk *strings = g_string_chunk_new(4096);

	for (size_t i = 0; i < members->len; i++) {
		const struct series_member *member = member_at(members, i);
		const char *shape = shape_of(strings, member->name);
		struct name_series *numbered = series_of(by_shape, shape, member->name);
		struct name_series *random =
			series_of(by_length, length_key_of(strings, member), member->name);

		widen_numbers(numbered->pattern, member->name);
		widen_characters(random->pattern, member->name);
		if (!random->shapes)
			random->shapes = g_hash_table_new(NULL, NULL);
		g_hash_table_add(random->shapes, (char *)shape);
		g_ptr_array_add(found, numbered);
		g_ptr_array_add(found, random);
	}
	for (size_t i = 0; i < members->len; i++) {
		const struct name_series *numbered = found->pdata[2 * i];
		const struct name_series *random = found->pdata[2 * i + 1];

		member_at(members, i)->group =
			g_hash_table_size(random->shapes) >= LEAST_RANDOM_NAMES
				? with_one_star(strings, random->pattern->str)
				: g_string_chunk_insert_const(strings, numbered->pattern->str);
	}
	return strings;
}
