/*
 * claim: a collector's hold on the file of its recording, so that no other file is lost to it.
 *
 * Closing any descriptor of a file drops SQLite's locks on it. So take a claim, or ask about one,
 * before a store opens the file, and release it after the store has closed.
 */
#ifndef ACCOUNTD_RECORDING_CLAIM_H
#define ACCOUNTD_RECORDING_CLAIM_H

#include <stdbool.h>

struct claim;

/* Leaves a file that exists as it is, for now. Returns NULL after reporting why. */
struct claim *claim_take(const char *path, bool overwrite);

/* Empties the file for a new recording. Returns 0 or a negative errno. */
int claim_empty(struct claim *claim);

/* Removes a file that the claim made and nothing used. NULL is fine. */
void claim_release(struct claim *claim);

/* Whether a collector is writing this open file. */
bool claim_is_held(int fd);

/* Whether writing to `output` would replace `path`; if so, it reports that. Either may be NULL. */
bool claim_collides(const char *path, const char *output);

#endif
