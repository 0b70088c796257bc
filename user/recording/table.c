#include "recording/table.h"

#include <string.h>

#include "base/text.h"

enum { FIRST_PARAMETER = 3, FIRST_RESULT = 2 };

/* Three centuries: a forged time cannot overflow what is computed from it. */
static const double MAX_SECONDS = 1e10;

static bool is_text(const struct column *column)
{
	return column->type >= COLUMN_ENUM;
}

bool column_can_be_absent(const struct column *column)
{
	return column->type == COLUMN_FIGURE || column->type == COLUMN_MAYBE ||
	       column->type > COLUMN_ENUM || column->defaults_to_zero;
}

static char *create_sql(const struct table *table)
{
	GString *sql = g_string_new(NULL);

	g_string_printf(sql, "CREATE TABLE %s (%s", table->name,
			table->flags & TABLE_KEYED ? "id INTEGER PRIMARY KEY, " : "");
	if (table->owner)
		g_string_append_printf(sql, "%s INTEGER, ", table->owner);
	for (const struct column *column = table->columns; column->name; column++)
		g_string_append_printf(sql, "%s %s%s", column->name,
				       is_text(column)			? "TEXT"
				       : column->type == COLUMN_SECONDS ? "REAL"
									: "INTEGER",
				       column[1].name ? ", " : ");");
	if (table->flags & TABLE_INDEXED)
		g_string_append_printf(sql, "CREATE INDEX %s_by_owner ON %s (%s)", table->name,
				       table->name, table->owner);
	return g_string_free(sql, FALSE);
}

static const char *name_or_null(const char *name, GHashTable *present)
{
	return name && (!present || g_hash_table_contains(present, name)) ? name : "NULL";
}

char *table_sql(const struct table *table, enum table_verb verb, GHashTable *present)
{
	g_autoptr(GString) names = g_string_new(NULL);
	g_autoptr(GString) values = g_string_new(table->owner ? "?1, ?2" : "?1");
	const char *owner = name_or_null(table->owner, present);

	if (verb == TABLE_CREATE)
		return create_sql(table);
	for (int i = 0; table->columns[i].name; i++) {
		g_string_append_printf(names, ", %s",
				       name_or_null(table->columns[i].name, present));
		g_string_append_printf(values, ", ?%d", FIRST_PARAMETER + i);
	}
	if (verb == TABLE_INSERT)
		return g_strdup_printf("INSERT OR REPLACE INTO %s (rowid%s%s%s) VALUES (%s)",
				       table->name, table->owner ? ", " : "",
				       table->owner ? owner : "", names->str, values->str);
	if (verb == TABLE_DELETE_OWNED)
		return g_strdup_printf("DELETE FROM %s WHERE %s = ?2", table->name, owner);

	g_autofree char *owned = g_strdup_printf("WHERE %s = ?2", owner);
	const char *filter = verb == TABLE_SELECT_OWNED ? owned
			     : verb == TABLE_SELECT_ONE ? "WHERE rowid = ?1"
							: "";

	return g_strdup_printf("SELECT rowid, %s%s FROM %s %s ORDER BY rowid", owner, names->str,
			       table->name, filter);
}

/* NULL for a column that holds no text. */
static const char *text_of(const struct column *column, const void *member)
{
	switch (column->type) {
	case COLUMN_ENUM:
		return *(const unsigned *)member < g_strv_length((char **)column->names)
			       ? column->names[*(const unsigned *)member]
			       : NULL;
	case COLUMN_CHARS:
		return *(const char *)member ? member : NULL;
	case COLUMN_STRING:
	case COLUMN_STATIC:
		return *(const char *const *)member;
	default:
		return NULL;
	}
}

void table_bind(const struct table *table, sqlite3_stmt *insert, const void *row)
{
	int index = FIRST_PARAMETER;

	for (const struct column *column = table->columns; column->name; column++, index++) {
		const void *member = (const char *)row + column->offset;

		if (is_text(column))
			sqlite3_bind_text(insert, index, text_of(column, member), -1,
					  SQLITE_STATIC);
		else if (column->type == COLUMN_SECONDS)
			sqlite3_bind_double(insert, index, *(const double *)member);
		else if (column->type == COLUMN_BOOL)
			sqlite3_bind_int(insert, index, *(const bool *)member);
		else if (column->type == COLUMN_INT32)
			sqlite3_bind_int(insert, index, *(const int32_t *)member);
		else if (column->type == COLUMN_MAYBE && *(const unsigned *)member)
			sqlite3_bind_int(insert, index, *(const unsigned *)member > 1);
		else if (column->type != COLUMN_MAYBE && figure_known(*(const figure *)member))
			sqlite3_bind_int64(insert, index, *(const figure *)member);
		else
			sqlite3_bind_null(insert, index);
	}
}

static double load_seconds(sqlite3_stmt *query, int index)
{
	double seconds = sqlite3_column_double(query, index);

	return CLAMP(seconds, -MAX_SECONDS, MAX_SECONDS);
}

/* Such text needs no cleaning, which would otherwise take most of the time of a long scan. */
static bool is_printable_ascii(const char *text)
{
	while (g_ascii_isprint(*text))
		text++;
	return !*text;
}

static void load_text(const struct column *column, const char *text, void *member)
{
	if (column->type == COLUMN_CHARS && text && is_printable_ascii(text)) {
		g_strlcpy(member, text, column->size);
	} else if (column->type == COLUMN_CHARS) {
		text_copy(member, column->size, text ? text : "", -1);
	} else if (column->type == COLUMN_STRING) {
		*(char **)member = text ? text_clean(text, -1) : NULL;
	} else if (column->type == COLUMN_STATIC) {
		g_autofree char *clean = text ? text_clean(text, 32) : NULL;

		*(const char **)member = g_intern_string(clean);
	} else {
		*(unsigned *)member = 0;
		for (unsigned i = 0; column->names[i]; i++) {
			if (g_strcmp0(text, column->names[i]) == 0)
				*(unsigned *)member = i;
		}
	}
}

void table_load(const struct table *table, sqlite3_stmt *query, void *row)
{
	int index = FIRST_RESULT;

	for (const struct column *column = table->columns; column->name; column++, index++) {
		void *member = (char *)row + column->offset;

		if (column->type == COLUMN_FIGURE) {
			sqlite3_value *value = sqlite3_column_value(query, index);

			*(figure *)member = sqlite3_value_type(value) == SQLITE_INTEGER
						    ? sqlite3_value_int64(value)
						    : FIGURE_ABSENT;
		} else if (is_text(column)) {
			load_text(column, (const char *)sqlite3_column_text(query, index), member);
		} else if (column->type == COLUMN_SECONDS) {
			*(double *)member = load_seconds(query, index);
		} else if (column->type == COLUMN_BOOL) {
			*(bool *)member = sqlite3_column_int(query, index) != 0;
		} else if (column->type == COLUMN_MAYBE) {
			bool known = sqlite3_column_type(query, index) == SQLITE_INTEGER;

			*(unsigned *)member =
				known ? 1 + (sqlite3_column_int(query, index) != 0) : 0;
		} else if (column->type == COLUMN_INT32) {
			*(int32_t *)member = sqlite3_column_int(query, index);
		} else {
			*(int64_t *)member = sqlite3_column_int64(query, index);
		}
	}
}

void *table_copy(const struct table *table, const void *row)
{
	char *copy = g_memdup2(row, table->row_bytes);

	for (const struct column *column = table->columns; column->name; column++) {
		char **string = (char **)(copy + column->offset);

		if (column->type == COLUMN_STRING)
			*string = g_strdup(*string);
	}
	return copy;
}

void table_free_strings(const struct table *table, void *row)
{
	for (const struct column *column = table->columns; column->name; column++) {
		if (column->type == COLUMN_STRING)
			g_clear_pointer((char **)((char *)row + column->offset), g_free);
	}
}

/* FNV-1a, with each length mixed in so that neighbouring columns cannot trade bytes. */
static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length)
{
	static const uint64_t prime = 0x100000001b3;

	for (size_t i = 0; i < length; i++)
		hash = (hash ^ ((const unsigned char *)bytes)[i]) * prime;
	return (hash ^ (hash >> 32) ^ (length + 1)) * prime;
}

uint64_t table_hash(const struct table *table, const void *row, uint64_t hash)
{
	for (const struct column *column = table->columns; column->name; column++) {
		const void *member = (const char *)row + column->offset;
		const char *text = text_of(column, member);

		if (is_text(column))
			hash = hash_bytes(hash, text, text ? strlen(text) : 0);
		else
			hash = hash_bytes(hash, member, column->size);
	}
	return hash;
}
