#include "collector/files.h"

#include "base/outfile.h"

static bool check_paths_differ(const struct settings *settings)
{
	const char *const paths[] = { settings->summary_path, settings->jsonl_path,
				      settings->record_path, settings->html_path,
				      settings->svg_path };

	return outfile_all_differ(paths, G_N_ELEMENTS(paths));
}

static bool add_opened(struct roster *roster, struct sink *sink)
{
	if (sink)
		roster_add_sink(roster, sink);
	return sink != NULL;
}

bool files_open(const struct settings *settings, struct roster *roster)
{
	bool records = settings->record_path || settings->html_path || settings->svg_path;

	return check_paths_differ(settings) &&
	       (!settings->jsonl_path ||
		add_opened(roster, jsonl_sink_open(settings->jsonl_path))) &&
	       (!settings->summary_path ||
		add_opened(roster, summary_sink_open(settings->summary_path))) &&
	       (!records || add_opened(roster, recording_sink_open(settings)));
}
