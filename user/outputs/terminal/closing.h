/* closing: the summary that people read at the end. Its memory does not grow with a tree. */
#ifndef ACCOUNTD_CLOSING_H
#define ACCOUNTD_CLOSING_H

#include "model/group.h"
#include "outputs/sites/table.h"

struct closing;

struct closing *closing_new(struct sites_style style);
void closing_free(struct closing *closing);

/* Adds a process after its last reading. It may keep a reference. */
void closing_set_group(struct closing *closing, const struct group *group); /* copies it */
void closing_add(struct closing *closing, struct process *process);

/*
 * Named and launched processes in full, with the most notable of the others, and then all the
 * others by program. Those with a problem come first. The first line follows the prefix.
 */
void closing_append(GString *out, struct closing *closing, const char *prefix, int columns);

/* All that is known of one process. */
void closing_append_process(GString *out, const struct process *process, struct sites_style style,
			    int columns);

#endif
