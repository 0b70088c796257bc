/*
 * post_mortem: keeps the last minutes of each chosen process in memory, and writes them as a
 * recording if the OOM killer ends it. It logs every kill. For the loop's thread; files are
 * completed on a thread of its own.
 */
#ifndef ACCOUNTD_OUTPUTS_POST_MORTEM_H
#define ACCOUNTD_OUTPUTS_POST_MORTEM_H

#include "model/sink.h"

/* The folder is made at the first kill. */
struct sink *post_mortem_sink_open(const char *folder, double interval_s);

#endif
