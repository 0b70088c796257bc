/*
 * script_frames: the names of one process's frames in an interpreted language, such as Python.
 *
 * A stack has a key in place of such a frame's return address. The reader of the segment adds the
 * names, and the symboliser finds them. It is reference-counted and safe from any thread.
 */
#ifndef ACCOUNTD_MODEL_SCRIPT_FRAMES_H
#define ACCOUNTD_MODEL_SCRIPT_FRAMES_H

#include "model/sites.h"

struct script_frames;

struct script_frames *script_frames_new(void);
struct script_frames *script_frames_ref(struct script_frames *table);
void script_frames_unref(struct script_frames *table); /* NULL is fine */

/* Cleans and copies the names. It ignores a key that it has, and any after the first 200,000. */
void script_frames_add(struct script_frames *table, uint64_t key, const char *function,
		       const char *file, int line);

/* The frame lasts as long as the table. NULL if the table, which may be NULL, lacks the key. */
const struct frame *script_frames_find(struct script_frames *table, uint64_t key);

#endif
