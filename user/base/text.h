/* text: makes a target's bytes safe to show. Every string in the model has been through here. */
#ifndef ACCOUNTD_TEXT_H
#define ACCOUNTD_TEXT_H

#include <glib.h>
#include <sys/types.h>

/*
 * Returns valid UTF-8 with '?' for each control or formatting character; free it with g_free().
 * Reads up to the first NUL, and at most max_bytes unless that is negative. Quotes and markup
 * remain: each output escapes them in its own way.
 */
char *text_clean(const char *raw, ssize_t max_bytes);

/* The same into a buffer, cut between characters where it is too small. */
void text_copy(char *out, size_t out_bytes, const char *raw, ssize_t max_bytes);

/* A copy with '?' for U+FFFE and U+FFFF, which XML forbids, escaped or not. */
char *text_fit_for_xml(const char *clean);

/* Appends clean text as lines of at most `columns`, broken at spaces. The first follows the prefix,
 * and the others line up with it. */
void text_wrap(GString *out, const char *prefix, const char *text, int columns);

#endif
