/* files: the sinks for the output files that the settings name. For the loop's thread. */
#ifndef ACCOUNTD_FILES_H
#define ACCOUNTD_FILES_H

#include "collector/process_table.h"

/* Adds each to the roster. False, with the reason reported, if one cannot be had. */
bool files_open(const struct settings *settings, struct process_table *table);

#endif
