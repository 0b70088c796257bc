/*
 * sharing_reader: reads the PSS and the title of many processes, in one periodic job.
 *
 * One process's PSS changes when another maps or drops a page, so PSS only adds up if all are read
 * together. That is why this is no source. Both files wait for the target's mmap lock, so neither
 * is read on the loop's thread.
 */
#ifndef ACCOUNTD_COLLECTOR_SHARING_READER_H
#define ACCOUNTD_COLLECTOR_SHARING_READER_H

#include "base/periodic.h"
#include "collector/process_table.h"

/* Puts the figures of a run that has ended into the processes. */
void sharing_reader_collect(struct periodic *reader, const struct process_table *table);

/* Starts a run over every process, if there is one. */
void sharing_reader_start(struct periodic *reader, const struct process_table *table,
			  const struct settings *settings);

#endif
