#include "collector/files.h"

#include "base/outfile.h"

static bool check_paths_differ(const struct settings *settings)
{
	const char *const paths[] = { settings->summary_path, settings->jsonl_path,
				      settings->record_path, settings->html_path,
				      settings->svg_path };

	return outfile_all_differ(paths, G_N_ELEMENTS(paths));
}

static bool add_opened(struct process_table *table, struct sink *sink)
{
	if (sink)
		process_table_add_sink(table, sink);
	return sink != NULL;
}

bool files_open(const struct settings *settings, struct process_table *table)
{
	bool records = settings->record_path || settings->html_path || settings->svg_path;

	return check_paths_differ(settings) &&
	       (!settings->jsonl_path ||
		add_opened(table, jsonl_sink_open(settings->jsonl_path))) &&
	       (!settings->summary_path ||
		add_opened(table, summary_sink_open(settings->summary_path))) &&
	       (!records || add_opened(table, recording_sink_open(settings)));
}
