/*
 * reader: opens a recording or a Comet trace, and gives back its processes.
 *
 * The file is untrusted, and may still be growing: a reader sees it as it was when opened. One
 * thread uses a recording at a time. Functions that fail report why, and return NULL or a negative
 * errno; a command then exits with STATUS_USAGE.
 */
#ifndef ACCOUNTD_READER_H
#define ACCOUNTD_READER_H

#include "model/process.h"

struct recording;

struct recording *recording_open(const char *path);
void recording_close(struct recording *recording); /* NULL is fine */

/*
 * Each struct process as it last stood, the launched or named one first. They belong to the
 * recording, and have no target, page or sites.
 */
const GPtrArray *recording_processes(const struct recording *recording);

/* Among the snapshots of call sites of a process's last image. */
enum snapshot { SNAPSHOT_FIRST, SNAPSHOT_LAST, SNAPSHOT_LARGEST };

/* Sets *sites to a new reference, or to NULL if the process has no snapshot. */
int recording_load_sites(struct recording *recording, const struct process *process,
			 enum snapshot which, struct sites **sites);

#endif
