/*
 * site_log: what the collector itself keeps in order to give a process call sites: the stacks that
 * it unwound, the blocks that probes sampled, and the table of mappings. For the heap it is to
 * probes what the segment is to the shim. Counted, and safe from any thread.
 */
#ifndef ACCOUNTD_MODEL_SITE_LOG_H
#define ACCOUNTD_MODEL_SITE_LOG_H

#include "model/loaded_module.h"
#include "model/mapping_table.h"
#include "model/profile.h"

enum {
	SITE_LOG_FIRST_ID = 1 << 30, /* above that of any stack in a segment */
	SITE_LOG_MAX_STACKS = 1 << 17,
	SITE_LOG_MAX_FRAMES = 64,
};

struct site_log;

struct site_log *site_log_new(void);
struct site_log *site_log_ref(struct site_log *log); /* NULL is fine */
void site_log_unref(struct site_log *log);	     /* NULL is fine */

struct mapping_table *site_log_mappings(const struct site_log *log); /* borrowed */

/* Each returns the id of these return addresses; or 0 if they are new, or the log is full. */
uint32_t site_log_find_stack(struct site_log *log, const uint64_t *frames, size_t depth);
uint32_t site_log_add_stack(struct site_log *log, const uint64_t *frames, size_t depth);

/* Returns the depth. */
size_t site_log_read_stack(struct site_log *log, uint32_t id, uint64_t frames[SITE_LOG_MAX_FRAMES]);

void site_log_add_module(struct site_log *log, const struct loaded_module *module);
GArray *site_log_list_modules(struct site_log *log); /* a new array of struct loaded_module */

/* A block had the chance bytes / mean_bytes of being sampled, if that is less than 1. */
struct logged_block {
	uint64_t sample; /* its key */
	uint64_t address;
	int64_t bytes;
	int64_t mean_bytes;
	double birth_s;
	uint32_t stack_id;
};

/* How many blocks it stands for. */
static inline double logged_block_weight(const struct logged_block *block)
{
	return MAX((double)block->mean_bytes / (double)MAX(block->bytes, 1), 1);
}

/* One with no stack counts as lost. */
void site_log_add_block(struct site_log *log, const struct logged_block *block);
void site_log_free_block(struct site_log *log, uint64_t sample);

/* Whether events are still on their way to it, for which a last profile should wait. */
void site_log_set_behind(struct site_log *log, bool is_behind);
bool site_log_is_behind(struct site_log *log);

/* Whether the blocks can be trusted, and how many samples never reached the log. At first, not. */
void site_log_vouch_for_heap(struct site_log *log, bool is_sound, int64_t lost_samples);
bool site_log_has_heap(struct site_log *log);

/*
 * Appends what was ever allocated at each stack to the profile, and sets its sample_bytes and
 * lost_samples. Returns a new array of the struct logged_block that are live at the same moment.
 * With no sound heap, it adds nothing.
 */
GArray *site_log_read_heap(struct site_log *log, struct profile *profile);

#endif
