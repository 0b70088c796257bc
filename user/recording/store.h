/*
 * store: one connection to a recording's database. One thread uses it at a time.
 *
 * The first failure is kept, and every call after it does nothing, so a caller checks once, at the
 * end of its work. Nothing here reports.
 */
#ifndef ACCOUNTD_RECORDING_STORE_H
#define ACCOUNTD_RECORDING_STORE_H

#include "recording/tables.h"

struct store;

/* Over an empty file or, with no path, a temporary one that leaves nothing behind. */
struct store *store_create(const char *path);

/* To read an untrusted file, as it stands now. A table that it lacks has no rows. */
struct store *store_open(const char *path);
void store_close(struct store *store);

/* Whether the file has the table, and unless that is NULL the column. */
bool store_has(const struct store *store, const struct table *table, const char *column);

/* What went wrong, or NULL. */
const char *store_error(const struct store *store);
void store_fail(struct store *store, const char *why);

/* Forgets an earlier failure, and starts a transaction. The first one also makes the tables. */
void store_begin(struct store *store);

/* Whether the transaction was stored. If not, none of it was. */
bool store_commit(struct store *store);

/* As part of the transaction. */
void store_set_version(struct store *store, int version);

/* Moves what was committed from the write-ahead log into the file itself. */
void store_checkpoint(struct store *store);

/* An id of 0 takes the next that is free; another replaces the row that had it. */
void store_put(struct store *store, const struct table *table, int64_t id, int64_t owner,
	       const void *row);
void store_delete_owned(struct store *store, const struct table *table, int64_t owner);

/* A query belongs to the store, and lasts until the same table and verb are asked for again. */
struct store_query {
	struct store *store;
	const struct table *table;
	sqlite3_stmt *statement;
	int64_t id; /* of the row last read */
	int64_t owner;
};

/* The key is the id or the owner that the verb selects by. */
struct store_query store_select(struct store *store, const struct table *table,
				enum table_verb verb, int64_t key);

/* False at the end, and on failure. A NULL row is not loaded. */
bool query_next(struct store_query *query, void *row);

/* Loads the row with this id, if there is one. */
bool store_get(struct store *store, const struct table *table, int64_t id, void *row);

/* The integer that a statement gives; 0 on failure. */
int64_t store_ask(struct store *store, const char *sql);

#endif
