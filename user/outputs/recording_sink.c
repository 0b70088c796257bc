/* --record, --html and --svg. Without --record, the pictures come from a temporary recording. */
#include "outputs/files.h"

#include "outputs/pictures.h"
#include "recording/recorder.h"
#include "recording/recording.h"

struct recording_sink {
	struct sink sink;
	const char *path;
	struct claim *claim;
	struct recorder *recorder;
	struct pictures pictures;
	struct recording **kept; /* or NULL */
};

static void recording_sink_reading(struct sink *sink, const struct process *process)
{
	recorder_add(((struct recording_sink *)sink)->recorder, process);
}

static void recording_sink_group(struct sink *sink, const struct group *group)
{
	recorder_add_group(((struct recording_sink *)sink)->recorder, group);
}

static void recording_sink_free(struct recording_sink *self)
{
	pictures_discard(&self->pictures);
	claim_release(self->claim);
	g_free(self);
}

static int draw(struct recording_sink *self, struct store *store)
{
	struct recording *recording =
		recording_of_store(store, self->path ? self->path : "the temporary recording");

	if (!recording)
		return -EIO;
	recording->temporary = !self->path;

	int err = pictures_write(&self->pictures, recording, 0);

	if (self->kept)
		*self->kept = recording;
	else
		recording_close(recording);
	return err;
}

static int recording_sink_close(struct sink *sink)
{
	struct recording_sink *self = (struct recording_sink *)sink;
	struct store *store;
	int err = recorder_finish(self->recorder, &store);

	if (store && (self->pictures.html || self->pictures.svg || self->kept)) {
		int draw_err = draw(self, store);

		err = err ? err : draw_err;
	} else if (store) {
		store_close(store);
	}
	recording_sink_free(self);
	return err;
}

struct sink *recording_sink_open(const struct settings *settings, struct recording **kept)
{
	struct recording_sink *self = g_new0(struct recording_sink, 1);
	const char *path = settings->record_path;

	self->sink = (struct sink){ .reading = recording_sink_reading,
				    .group = recording_sink_group,
				    .close = recording_sink_close };
	self->path = path;
	self->kept = settings->html_path ? kept : NULL;
	self->claim = path ? claim_take(path, settings->overwrite) : NULL;
	if ((path && !self->claim) ||
	    !pictures_open(&self->pictures, path, kept ? NULL : settings->html_path,
			   settings->svg_path)) {
		recording_sink_free(self);
		return NULL;
	}
	self->recorder = recorder_new(path, self->claim, settings->interval_s);
	return &self->sink;
}
