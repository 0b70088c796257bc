/*
 * outfile: a file that the user named for output, where "-" is stdout.
 *
 * A regular file is written beside its name and renamed on commit, so a failure loses nothing that
 * was there. The functions report their own errors. One thread uses an outfile at a time.
 */
#ifndef ACCOUNTD_OUTFILE_H
#define ACCOUNTD_OUTFILE_H

#include <stdbool.h>
#include <stdio.h>

struct outfile;

bool outfile_is_database(int fd);

/* Whether the path names a database, such as a recording, which no text may replace. Reports it. */
bool outfile_is_precious(const char *path);

/* Whether writing one would replace the other, which need not exist yet. Either may be NULL. */
bool outfile_is_same(const char *first, const char *second);

/* False, after reporting it, if any two of these outputs are the same. */
bool outfile_all_differ(const char *const paths[], size_t count);

/* Whether the stream is a terminal that can move its cursor. */
bool outfile_is_screen(FILE *stream);

/* The width for text.h: $COLUMNS, else the terminal's, else 0. */
int outfile_columns(FILE *stream);

/* Returns NULL on failure. Open it before long work, so that a bad path fails at once. */
struct outfile *outfile_open(const char *path);
FILE *outfile_stream(const struct outfile *file);

/* Both free the outfile. A commit returns 0, or a negative errno if any write failed. */
int outfile_commit(struct outfile *file);
void outfile_discard(struct outfile *file);

#endif
