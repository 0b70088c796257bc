/*
 * auditor: one thread that opens an audit window on each process in turn, under one budget.
 *
 * An auditee is one image of a process. These functions are for the loop's thread, and never wait.
 */
#ifndef ACCOUNTD_AUDITOR_H
#define ACCOUNTD_AUDITOR_H

#include "allocators/coverage.h"
#include "model/settings.h"

struct auditee;

struct auditee *auditee_open(const struct process *process, const struct settings *settings);

/* Windows begin once there is a discovery. */
void auditee_set_discovery(struct auditee *auditee, struct discovery *discovery);

/* Sets the process's audit and its warning, and tells the coverage which allocators were called. */
void auditee_read(struct auditee *auditee, struct process *process, struct coverage *coverage);

/* Gives it no more windows. Returns whether the last one is over. */
bool auditee_stop(struct auditee *auditee);

void auditee_close(struct auditee *auditee); /* NULL is fine */

#endif
