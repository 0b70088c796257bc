/*
 * ledger_text: the ledger as plain text for a terminal. Pure functions.
 *
 * `columns` is as in text.h. They append nothing if the process has none.
 */
#ifndef ACCOUNTD_LEDGER_TEXT_H
#define ACCOUNTD_LEDGER_TEXT_H

#include "model/process.h"

/* For a live view: a heading with RSS and the ledger's age, then the rows. */
void ledger_text_compact(GString *out, const struct process *process, int columns);

/* The rows with their parts, what a trim would return, utilisation and the pinning sites. */
void ledger_text_full(GString *out, const struct process *process, int columns);

#endif
