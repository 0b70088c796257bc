#include "outputs/pictures.h"

#include <errno.h>

#include "base/diag.h"
#include "outputs/html/html.h"
#include "outputs/report/overview.h"
#include "outputs/svg/svg.h"
#include "recording/claim.h"

bool pictures_open(struct pictures *pictures, const char *recording_path, const char *html_path,
		   const char *svg_path)
{
	*pictures = (struct pictures){ 0 };
	if (claim_collides(recording_path, html_path) || claim_collides(recording_path, svg_path))
		return false;
	if (html_path && g_strcmp0(html_path, svg_path) == 0) {
		diag_error("--html and --svg cannot both write %s", html_path);
		return false;
	}
	pictures->html = html_path ? outfile_open(html_path) : NULL;
	pictures->svg = svg_path ? outfile_open(svg_path) : NULL;
	if (!html_path == !pictures->html && !svg_path == !pictures->svg)
		return true;
	pictures_discard(pictures);
	return false;
}

void pictures_discard(struct pictures *pictures)
{
	g_clear_pointer(&pictures->html, outfile_discard);
	g_clear_pointer(&pictures->svg, outfile_discard);
}

int pictures_write(struct pictures *pictures, struct recording *recording, pid_t pid)
{
	g_autoptr(GPtrArray) ranked = overview_rank(recording, pid);
	int err = ranked ? 0 : -ESRCH;

	if (!err && pictures->html) {
		err = html_write(outfile_stream(pictures->html),
				 &(struct html_run){ recording, ranked, NULL }, 1, NULL);
		if (!err)
			err = outfile_commit(g_steal_pointer(&pictures->html));
	}
	if (!err && pictures->svg) {
		err = svg_write(outfile_stream(pictures->svg), recording, ranked->pdata[0]);
		if (!err)
			err = outfile_commit(g_steal_pointer(&pictures->svg));
	}
	pictures_discard(pictures);
	return err;
}
