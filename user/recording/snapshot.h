/* snapshot: a struct sites in a recording, whose stacks and frames are stored once for all. */
#ifndef ACCOUNTD_RECORDING_SNAPSHOT_H
#define ACCOUNTD_RECORDING_SNAPSHOT_H

#include "recording/store.h"

void snapshot_put(struct store *store, int64_t id, int64_t process_id, const struct sites *sites);

/* A new reference, or NULL if there is no such snapshot. */
struct sites *snapshot_get(struct store *store, figure id);

/* Gives one of the sites the frames that a struct site_row refers to. */
void snapshot_get_stack(struct store *store, int64_t stack, struct sites *sites, struct site *site);

#endif
