#include "gate/html_report.h"

#include "gate/result_text.h"
#include "outputs/html/html.h"
#include "outputs/report/overview.h"

static void run_clear(void *element)
{
	struct html_run *run = element;

	g_ptr_array_unref(run->ranked);
	recording_close(run->recording);
	g_free(run->label);
}

void html_report_add_run(struct gate_result *result, struct recording *recording, const char *label)
{
	if (!recording)
		return;
	if (!result->html_runs) {
		result->html_runs = g_array_new(FALSE, FALSE, sizeof(struct html_run));
		g_array_set_clear_func(result->html_runs, run_clear);
	}

	struct html_run run = { recording, overview_rank(recording, 0), g_strdup(label) };

	g_array_append_val(result->html_runs, run);
}

static json_t *culprit_to_json(const struct site *site, const char *charge)
{
	json_t *frames = json_array();

	for (guint i = 0; i < site->frames->len; i++) {
		g_autofree char *title =
			frame_full_title(&g_array_index(site->frames, struct frame, i));

		json_array_append_new(frames, json_string(title));
	}

	g_autofree char *title = site_title(site);

	return json_pack("{ss ss so sb}", "charge", charge, "title", title, "frames", frames, "cut",
			 site_is_cut(site));
}

static json_t *check_to_json(const struct gate_finding *finding)
{
	json_t *culprits = json_array();

	for (guint i = 0; i < finding->charges->len; i++)
		json_array_append_new(
			culprits,
			culprit_to_json(&g_array_index(finding->culprits->list, struct site, i),
					finding->charges->pdata[i]));
	return json_pack("{ss si ss ss ss? so}", "check", finding->check, "status", finding->status,
			 "tag", gate_status_tag(finding->status), "text", finding->text, "remedy",
			 finding->remedy, "culprits", culprits);
}

void html_report_write(FILE *out, const struct gate_result *result)
{
	const GArray *runs = result->html_runs;
	enum status status = gate_result_status(result);
	json_t *checks = json_array(), *notes = json_array();

	for (guint i = 0; i < result->findings->len; i++)
		json_array_append_new(checks, check_to_json(result->findings->pdata[i]));
	for (guint i = 0; i < result->notes->len; i++)
		json_array_append_new(notes, json_string(result->notes->pdata[i]));

	json_auto_t *gate =
		json_pack("{ss si ss so so}", "command", result->command, "status", status,
			  "outcome", gate_status_outcome(status), "checks", checks, "notes", notes);

	/* The result is worth having even if a run cannot be read back, which has been reported. */
	if (html_write(out, runs ? (struct html_run *)runs->data : NULL, runs ? runs->len : 0,
		       gate))
		html_write(out, NULL, 0, gate);
}
