#include "commands/watching.h"
#include "outputs/files.h"

#include <unistd.h>

#include "outputs/terminal/view.h"

/* Plain lines go to logs, so they come once a second unless the user set an interval. */
static const double DEFAULT_LINE_PERIOD_S = 1;

struct settings watching_settings(void)
{
	struct settings settings = SETTINGS_DEFAULT;

	settings.interval_s = 0;
	return settings;
}

bool watching_writes_to_stdout(const struct settings *settings)
{
	const char *const paths[] = { settings->summary_path, settings->jsonl_path,
				      settings->html_path, settings->svg_path };

	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
		if (g_strcmp0(paths[i], "-") == 0 || g_strcmp0(paths[i], "/dev/stdout") == 0)
			return true;
	}
	return false;
}

struct collector *watching_open(struct settings *settings, bool launches)
{
	struct view_options view = {
		.out = launches || watching_writes_to_stdout(settings) ? stderr : stdout,
		.shared = launches,
		.whole_stacks = settings->whole_stacks,
		.plain = watching_writes_to_stdout(settings) && isatty(STDOUT_FILENO),
		.line_period_s = settings->interval_s > 0 ? 0 : DEFAULT_LINE_PERIOD_S,
	};

	if (settings->interval_s <= 0)
		settings->interval_s = ((struct settings)SETTINGS_DEFAULT).interval_s;

	struct collector *collector = files_open_collector(settings);

	if (collector && !settings->quiet)
		collector_add_sink(collector, view_sink_open(view));
	return collector;
}
