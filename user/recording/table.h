/*
 * table: carries a struct to and from a row of SQLite, as a list of columns describes it.
 *
 * Beside its columns a row has an id, and may have an owner: the id of the row that it belongs to.
 * Nothing here keeps state.
 */
#ifndef ACCOUNTD_RECORDING_TABLE_H
#define ACCOUNTD_RECORDING_TABLE_H

#include <sqlite3.h>

#include "model/figure.h"

enum column_type {
	COLUMN_FIGURE,	/* NULL when absent */
	COLUMN_INT64,	/* signed or not */
	COLUMN_INT32,	/* likewise */
	COLUMN_BOOL,	/* 0 or 1 */
	COLUMN_MAYBE,	/* an enum of unknown, no and yes, stored as NULL, 0 and 1 */
	COLUMN_SECONDS, /* a double */
	COLUMN_ENUM,	/* stored by name */
	COLUMN_CHARS,	/* an array, NULL when empty */
	COLUMN_STRING,	/* a pointer that the row owns, or NULL */
	COLUMN_STATIC,	/* a pointer that is never freed, or NULL */
};

struct column {
	const char *name;
	enum column_type type;
	size_t offset;
	size_t size;
	const char *const *names; /* of an enum's values, ending with NULL */
	bool defaults_to_zero;	  /* that is true of every recording from before the column */
};

enum table_flag {
	TABLE_KEYED = 1,   /* other rows refer to its ids, so it has the column `id` */
	TABLE_INDEXED = 2, /* by owner */
};

struct table {
	const char *name;
	const char *owner; /* the owner's column, or NULL */
	size_t row_bytes;
	unsigned flags;
	const struct column *columns; /* ending with a NULL name */
};

/* ?1 is an id and ?2 an owner. A query gives the id, the owner and then the columns. */
enum table_verb {
	TABLE_CREATE,
	TABLE_INSERT,
	TABLE_DELETE_OWNED,
	TABLE_SELECT_ALL,
	TABLE_SELECT_OWNED,
	TABLE_SELECT_ONE,
	TABLE_VERBS,
};

/*
 * `present` is the set of the names of the columns that the file has, or NULL if it has them all.
 * A query gives NULL for the others. Free the result with g_free().
 */
char *table_sql(const struct table *table, enum table_verb verb, GHashTable *present);

/* Whether a row that lacks the column can show that, rather than hold a 0 that was not measured. */
bool column_can_be_absent(const struct column *column);

/* The row must outlive the statement's next step. */
void table_bind(const struct table *table, sqlite3_stmt *insert, const void *row);

/* Sets the columns' members alone, to values that are safe to use whatever the file held. */
void table_load(const struct table *table, sqlite3_stmt *query, void *row);

/* A copy that owns its strings. */
void *table_copy(const struct table *table, const void *row);
void table_free_strings(const struct table *table, void *row);

/* Continues a hash with the columns' content. */
uint64_t table_hash(const struct table *table, const void *row, uint64_t hash);

#endif
