/* pictures: the files of --html and --svg, for a live run and for `report` alike. */
#ifndef ACCOUNTD_OUTPUTS_PICTURES_H
#define ACCOUNTD_OUTPUTS_PICTURES_H

#include "base/outfile.h"
#include "recording/recording.h"

struct pictures {
	struct outfile *html;
	struct outfile *svg;
};

/* Any path may be NULL. False after reporting why, such as that one names the recording. */
bool pictures_open(struct pictures *pictures, const char *recording_path, const char *html_path,
		   const char *svg_path);

/* Writes and commits both, leading with this pid unless it is 0. Reports a failure. */
int pictures_write(struct pictures *pictures, struct recording *recording, pid_t pid);

/* Gives up on those not yet written. */
void pictures_discard(struct pictures *pictures);

#endif
