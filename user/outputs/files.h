/* files: the sinks that write the files which the settings name. For the loop's thread. */
#ifndef ACCOUNTD_FILES_H
#define ACCOUNTD_FILES_H

#include "collector/collector.h"
#include "recording/recording.h"

/* Opens a collector with a sink for each file. These all return NULL after reporting why. */
struct collector *files_open_collector(const struct settings *settings);

/*
 * The same, but the caller writes --html. Closing the collector sets *kept to the recording for
 * that, if there is one.
 */
struct collector *files_open_collector_keeping(const struct settings *settings,
					       struct recording **kept);

struct sink *summary_sink_open(const char *path);
struct sink *provisional_sink_open(const char *path); /* never fails; add it after the summary */
struct sink *jsonl_sink_open(const char *path);

/* --record, --html and --svg. `kept` is as above, or NULL. */
struct sink *recording_sink_open(const struct settings *settings, struct recording **kept);

#endif
