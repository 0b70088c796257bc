/* panel: one process's figures as plain text, for the live view and the closing summary. */
#ifndef ACCOUNTD_PANEL_H
#define ACCOUNTD_PANEL_H

#include "model/process.h"

/* "redis-server (pid 7) exited with status 0 after 2.5 s; source: shim", with no line end. */
void panel_append_title(GString *out, const struct process *process);

/* A row for each figure that was measured, with sparklines if asked for. */
void panel_append_figures(GString *out, const struct process *process, int columns,
			  bool sparklines);

/* One line with the figures that were measured. */
void panel_append_line(GString *out, const struct process *process);

#endif
