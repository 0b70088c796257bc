/*
 * writer: takes rows on the loop's thread, and commits them on a thread of its own.
 *
 * Rows that cannot be stored wait, and are tried again. The caller bounds them with
 * writer_is_behind().
 */
#ifndef ACCOUNTD_RECORDING_WRITER_H
#define ACCOUNTD_RECORDING_WRITER_H

#include "recording/claim.h"
#include "recording/store.h"

struct row_writer;

/* With no path and no claim, it writes a temporary file. Both must outlive the writer. */
struct row_writer *writer_start(const char *path, struct claim *claim);

/* As in store.h and snapshot.h. Each copies what it needs. */
void writer_put(struct row_writer *writer, const struct table *table, int64_t id, int64_t owner,
		const void *row);
void writer_delete_owned(struct row_writer *writer, const struct table *table, int64_t owner);
void writer_put_snapshot(struct row_writer *writer, int64_t id, int64_t process_id,
			 struct sites *sites);

/* Hands over the rows since the last call, which will be committed together or not at all. */
void writer_submit(struct row_writer *writer);

/* Whether so much waits for the disk that no more should be added. */
bool writer_is_behind(struct row_writer *writer);

/*
 * Stores what waits, frees the writer and gives the caller its store, which is NULL if nothing was
 * ever stored. Returns 0, or a negative errno that it reported.
 */
int writer_finish(struct row_writer *writer, struct store **store);

#endif
