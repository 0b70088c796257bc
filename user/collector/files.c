#include "collector/files.h"

#include <string.h>
#include <sys/stat.h>

#include "base/diag.h"

/* Also under two names, and whether or not the file is there yet. */
static bool is_same_file(const char *first, const char *second)
{
	g_autofree char *first_name = g_canonicalize_filename(first, NULL);
	g_autofree char *second_name = g_canonicalize_filename(second, NULL);
	struct stat one, other;

	if (strcmp(first, "-") == 0 || strcmp(second, "-") == 0)
		return false;
	if (stat(first, &one) != 0 || stat(second, &other) != 0)
		return strcmp(first_name, second_name) == 0;
	return S_ISREG(one.st_mode) && one.st_dev == other.st_dev && one.st_ino == other.st_ino &&
	       !g_str_has_prefix(first_name, "/dev/std");
}

static bool check_paths_differ(const struct settings *settings)
{
	const char *const paths[] = { settings->summary_path, settings->jsonl_path,
				      settings->record_path, settings->html_path,
				      settings->svg_path };

	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
		for (size_t j = 0; paths[i] && j < i; j++) {
			if (paths[j] && is_same_file(paths[i], paths[j])) {
				diag_error("two outputs would both be written to %s", paths[i]);
				return false;
			}
		}
	}
	return true;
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
