/* Any bytes as a recording or a Comet trace, through the reader and every output. */
#include <unistd.h>

#include "outputs/export/export.h"
#include "outputs/html/html.h"
#include "outputs/report/overview.h"
#include "outputs/sites/formats.h"
#include "outputs/summary.h"
#include "outputs/svg/svg.h"
#include "outputs/terminal/closing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void write_everything(FILE *out, struct recording *recording)
{
	g_autoptr(GPtrArray) ranked = overview_rank(recording, 0);
	g_autoptr(GString) text = g_string_new(NULL);
	struct process *process = ranked->pdata[0];

	html_write(out, &(struct html_run){ recording, ranked, NULL }, 1, NULL);
	svg_write(out, recording, process);
	export_csv(out, recording, NULL);
	export_trace(out, recording, NULL);
	if (recording_load_sites(recording, process, SNAPSHOT_LAST, &process->sites) != 0)
		return;
	summary_write_entry(out, process, true);
	closing_append_process(text, process, (struct sites_style){ .whole_stacks = 1 }, 100);
	if (process->sites) {
		sites_write_folded(out, process->sites);
		sites_write_pprof(out, process->sites, 1);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *path = NULL;
	int fd = g_file_open_tmp("fuzz-recording-XXXXXX", &path, NULL);

	g_assert(fd >= 0 && write(fd, data, size) == (ssize_t)size);
	close(fd);

	struct recording *recording = recording_open(path);

	if (recording) {
		FILE *out = fopen("/dev/null", "we");

		write_everything(out, recording);
		fclose(out);
	}
	recording_close(recording);
	for (const char *const *end = (const char *[]){ "", "-wal", "-shm", NULL }; *end; end++) {
		g_autofree char *name = g_strconcat(path, *end, NULL);

		unlink(name);
	}
	return 0;
}
