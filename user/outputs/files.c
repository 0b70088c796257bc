#include "outputs/files.h"

#include "base/outfile.h"

static bool add(struct collector *collector, struct sink *sink)
{
	if (sink)
		collector_add_sink(collector, sink);
	return sink != NULL;
}

struct collector *files_open_collector(const struct settings *settings)
{
	return files_open_collector_keeping(settings, NULL);
}

struct collector *files_open_collector_keeping(const struct settings *settings,
					       struct recording **kept)
{
	const char *const paths[] = { settings->summary_path, settings->jsonl_path,
				      settings->record_path, settings->html_path,
				      settings->svg_path };
	bool records = settings->record_path || settings->html_path || settings->svg_path;
	struct collector *collector = collector_open(settings);

	/* They close in this order, so a summary that waits for its reader delays no other file. */
	if (outfile_all_differ(paths, G_N_ELEMENTS(paths)) &&
	    (!settings->jsonl_path || add(collector, jsonl_sink_open(settings->jsonl_path))) &&
	    (!records || add(collector, recording_sink_open(settings, kept))) &&
	    (!settings->summary_path ||
	     (add(collector, summary_sink_open(settings->summary_path)) &&
	      add(collector, provisional_sink_open(settings->summary_path)))))
		return collector;
	collector_close(collector);
	return NULL;
}
