#include "recording/store.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BUSY_TIMEOUT_MS = 2000, MAX_VALUE_BYTES = 1 << 20 };

struct store {
	sqlite3 *db;
	GHashTable *statements; /* struct table * to sqlite3_stmt *[TABLE_VERBS] */
	GHashTable *schema; /* a table's name to the set of its columns; NULL if we made the file */
	char *error;
	bool has_tables;
};

void store_fail(struct store *store, const char *why)
{
	if (!store->error)
		store->error = g_strdup(why);
}

const char *store_error(const struct store *store)
{
	return store->error;
}

static bool check(struct store *store, int result)
{
	if (result == SQLITE_OK || result == SQLITE_DONE || result == SQLITE_ROW)
		return true;

	int cause = sqlite3_system_errno(store->db);
	bool from_system = (result == SQLITE_IOERR || result == SQLITE_CANTOPEN) && cause;

	store_fail(store, from_system ? strerror(cause) : sqlite3_errmsg(store->db));
	return false;
}

static void execute(struct store *store, const char *sql)
{
	if (!store->error)
		check(store, sqlite3_exec(store->db, sql, NULL, NULL, NULL));
}

static void finalize_all(void *statements)
{
	for (int verb = 0; verb < TABLE_VERBS; verb++)
		sqlite3_finalize(((sqlite3_stmt **)statements)[verb]);
	g_free(statements);
}

/* As a URI, a path can never be taken for one of SQLite's special names. */
static struct store *connect_to(const char *path, const char *parameters, int flags)
{
	struct store *store = g_new0(struct store, 1);
	g_autofree char *escaped = path ? g_uri_escape_string(path, NULL, FALSE) : NULL;
	g_autofree char *uri = path ? g_strconcat("file:", g_path_is_absolute(path) ? "" : "./",
						  escaped, parameters, NULL)
				    : g_strdup("");

	store->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize_all);
	if (check(store, sqlite3_open_v2(uri, &store->db,
					 flags | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI, NULL)))
		sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS);
	return store;
}

struct store *store_create(const char *path)
{
	return connect_to(path, "", SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
}

/* SQLite reads a file in WAL mode only where it can make a log, unless told that none will come. */
static bool is_frozen(const char *path)
{
	g_autofree char *real = realpath(path, NULL);
	g_autofree char *folder = g_path_get_dirname(real ? real : path);
	g_autofree char *log = g_strconcat(real ? real : path, "-wal", NULL);

	return access(folder, W_OK) != 0 && access(log, F_OK) != 0;
}

static int add_column(void *columns, int count, char **values, char **names)
{
	(void)count;
	(void)names;
	g_hash_table_add(columns, g_ascii_strdown(values[1], -1));
	return 0;
}

static void read_columns(struct store *store, const struct table *table)
{
	g_autofree char *sql = g_strdup_printf("PRAGMA table_info(%s)", table->name);
	GHashTable *columns = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	check(store, sqlite3_exec(store->db, sql, add_column, columns, NULL));
	g_hash_table_insert(store->schema, (void *)table->name, columns);
}

static GHashTable *columns_of(const struct store *store, const struct table *table)
{
	return store->schema ? g_hash_table_lookup(store->schema, table->name) : NULL;
}

bool store_has(const struct store *store, const struct table *table, const char *column)
{
	GHashTable *columns = columns_of(store, table);

	return !columns ||
	       (column ? g_hash_table_contains(columns, column) : g_hash_table_size(columns) > 0);
}

static void for_each_table(struct store *store, void (*visit)(struct store *, const struct table *))
{
	for (const struct table_list *const *lists = all_tables; *lists; lists++) {
		for (const struct table_list *list = *lists; list->table && !store->error; list++)
			visit(store, list->table);
	}
}

struct store *store_open(const char *path)
{
	struct store *store =
		connect_to(path, is_frozen(path) ? "?immutable=1" : "", SQLITE_OPEN_READONLY);

	if (store->error)
		return store;
	/* A forged schema could otherwise hide an endless query behind a table's name. */
	sqlite3_db_config(store->db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_db_config(store->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
	sqlite3_drop_modules(store->db, NULL);
	sqlite3_limit(store->db, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
	execute(store, "PRAGMA cell_size_check = ON; BEGIN");
	store->schema = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
					      (GDestroyNotify)g_hash_table_unref);
	for_each_table(store, read_columns);
	return store;
}

void store_close(struct store *store)
{
	g_hash_table_unref(store->statements);
	g_clear_pointer(&store->schema, g_hash_table_unref);
	/* This leaves one plain file. While another program reads, it fails and nothing is lost. */
	if (store->has_tables)
		sqlite3_exec(store->db, "PRAGMA journal_mode = DELETE", NULL, NULL, NULL);
	sqlite3_close(store->db);
	g_free(store->error);
	g_free(store);
}

static void create_table(struct store *store, const struct table *table)
{
	g_autofree char *sql = table_sql(table, TABLE_CREATE, NULL);

	execute(store, sql);
}

void store_begin(struct store *store)
{
	g_clear_pointer(&store->error, g_free);
	if (store->has_tables) {
		execute(store, "BEGIN IMMEDIATE");
		return;
	}

	g_autofree char *identity =
		g_strdup_printf("PRAGMA application_id = %d; PRAGMA user_version = %d",
				RECORDING_APPLICATION_ID, RECORDING_VERSION);

	/*
	 * In WAL mode no reader can hold up a commit, and a commit needs no fsync to survive a
	 * kill. Until the first checkpoint there is nothing to keep, so starting waits for no disk.
	 */
	execute(store,
		"PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;"
		"PRAGMA journal_size_limit = 4194304; PRAGMA cache_size = -512; BEGIN IMMEDIATE");
	execute(store, identity);
	for_each_table(store, create_table);
}

static void reset_statements(struct store *store)
{
	for (sqlite3_stmt *each = NULL; (each = sqlite3_next_stmt(store->db, each));)
		sqlite3_reset(each);
}

bool store_commit(struct store *store)
{
	reset_statements(store);
	execute(store, "COMMIT");
	if (store->error) {
		sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
		return false;
	}
	if (!store->has_tables) {
		store_checkpoint(store);
		sqlite3_exec(store->db, "PRAGMA synchronous = NORMAL", NULL, NULL, NULL);
	}
	store->has_tables = true;
	return true;
}

void store_set_version(struct store *store, int version)
{
	g_autofree char *sql = g_strdup_printf("PRAGMA user_version = %d", version);

	execute(store, sql);
}

void store_checkpoint(struct store *store)
{
	/* If this fails, the log still holds everything. */
	sqlite3_wal_checkpoint(store->db, NULL);
}

/* NULL after a failure, and for a table that the file lacks. */
static sqlite3_stmt *prepare(struct store *store, const struct table *table, enum table_verb verb)
{
	if (store->error || !store_has(store, table, NULL))
		return NULL;

	sqlite3_stmt **statements = g_hash_table_lookup(store->statements, table);

	if (!statements) {
		statements = g_new0(sqlite3_stmt *, TABLE_VERBS);
		g_hash_table_insert(store->statements, (void *)table, statements);
	}
	if (!statements[verb]) {
		g_autofree char *sql = table_sql(table, verb, columns_of(store, table));

		check(store, sqlite3_prepare_v2(store->db, sql, -1, &statements[verb], NULL));
	}
	sqlite3_reset(statements[verb]);
	return statements[verb];
}

void store_put(struct store *store, const struct table *table, int64_t id, int64_t owner,
	       const void *row)
{
	sqlite3_stmt *insert = prepare(store, table, TABLE_INSERT);

	if (!insert)
		return;
	if (id)
		sqlite3_bind_int64(insert, 1, id);
	else
		sqlite3_bind_null(insert, 1);
	sqlite3_bind_int64(insert, 2, owner);
	table_bind(table, insert, row);
	check(store, sqlite3_step(insert));
}

struct store_query store_select(struct store *store, const struct table *table,
				enum table_verb verb, int64_t key)
{
	struct store_query query = { store, table, prepare(store, table, verb), 0, 0 };

	if (query.statement && verb != TABLE_SELECT_ALL)
		sqlite3_bind_int64(query.statement, verb == TABLE_SELECT_ONE ? 1 : 2, key);
	return query;
}

bool query_next(struct store_query *query, void *row)
{
	if (!query->statement || query->store->error)
		return false;

	int result = sqlite3_step(query->statement);

	if (result != SQLITE_ROW) {
		check(query->store, result);
		query->statement = NULL; /* another step would start it again */
		return false;
	}
	query->id = sqlite3_column_int64(query->statement, 0);
	query->owner = sqlite3_column_int64(query->statement, 1);
	if (row)
		table_load(query->table, query->statement, row);
	return true;
}

void store_delete_owned(struct store *store, const struct table *table, int64_t owner)
{
	struct store_query query = store_select(store, table, TABLE_DELETE_OWNED, owner);

	query_next(&query, NULL);
}

bool store_get(struct store *store, const struct table *table, int64_t id, void *row)
{
	struct store_query query = store_select(store, table, TABLE_SELECT_ONE, id);
	sqlite3_stmt *statement = query.statement;
	bool found = figure_known(id) && query_next(&query, row);

	sqlite3_reset(statement);
	return found;
}

int64_t store_ask(struct store *store, const char *sql)
{
	sqlite3_stmt *statement = NULL;
	int64_t answer = 0;

	if (!store->error &&
	    check(store, sqlite3_prepare_v2(store->db, sql, -1, &statement, NULL)) &&
	    check(store, sqlite3_step(statement)))
		answer = sqlite3_column_int64(statement, 0);
	sqlite3_finalize(statement);
	return answer;
}
