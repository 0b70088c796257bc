#include "base/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/diag.h"

struct outfile {
	FILE *stream;
	char *path;
	char *temporary; /* NULL when written in place: stdout, a device or a pipe */
	char *held;	 /* the text for a FIFO that had no reader at the start */
	size_t held_bytes;
	bool awaits_reader;
};

static void outfile_free(struct outfile *file)
{
	if (file->temporary)
		unlink(file->temporary);
	free(file->held);
	g_free(file->temporary);
	g_free(file->path);
	g_free(file);
}

static bool names_descriptor(const char *path)
{
	return g_str_has_prefix(path, "/dev/std") || g_str_has_prefix(path, "/dev/fd/");
}

/* Opening a FIFO waits for its reader, so where there is none yet, that is left to the commit. */
static FILE *open_fifo(struct outfile *file)
{
	int fd = open(file->path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);

	file->awaits_reader = fd < 0 && errno == ENXIO;
	if (file->awaits_reader)
		return open_memstream(&file->held, &file->held_bytes);
	return fd >= 0 && fcntl(fd, F_SETFL, 0) == 0 ? fdopen(fd, "w") : NULL;
}

static int write_held(const struct outfile *file)
{
	FILE *fifo = fopen(file->path, "ae");

	if (!fifo)
		return -errno;

	bool whole = fwrite(file->held, 1, file->held_bytes, fifo) == file->held_bytes;

	return fclose(fifo) == 0 && whole ? 0 : -errno;
}

static FILE *open_stream(struct outfile *file)
{
	struct stat old;

	if (strcmp(file->path, "-") == 0)
		return stdout;

	bool exists = stat(file->path, &old) == 0;

	if (exists && S_ISFIFO(old.st_mode))
		return open_fifo(file);
	/* A rename would cut /dev/stdout and its kin from the descriptor that they stand for. */
	if (exists && (!S_ISREG(old.st_mode) || names_descriptor(file->path)))
		return fopen(file->path, "ae");
	if (exists) {
		char *real = realpath(file->path, NULL);

		if (!real || access(real, W_OK) != 0) {
			free(real);
			return NULL;
		}
		g_free(file->path);
		file->path = real;
	}

	g_autofree char *temporary = g_strconcat(file->path, ".XXXXXX", NULL);
	int fd = g_mkstemp_full(temporary, O_RDWR | O_CLOEXEC, exists ? old.st_mode & 0777 : 0666);

	if (fd < 0)
		return NULL;
	file->temporary = g_strdup(temporary);
	return fdopen(fd, "w");
}

bool outfile_is_database(int fd)
{
	static const char magic[] = "SQLite format 3";
	char start[sizeof(magic)];

	return pread(fd, start, sizeof(start), 0) == sizeof(start) &&
	       memcmp(start, magic, sizeof(magic)) == 0;
}

bool outfile_is_precious(const char *path)
{
	int fd = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	bool precious = fd >= 0 && outfile_is_database(fd);

	if (fd >= 0)
		close(fd);
	if (precious)
		diag_error(
			"%s is a recording or another database; name another file for this output",
			path);
	return precious;
}

bool outfile_is_same(const char *first, const char *second)
{
	if (!first || !second || strcmp(first, "-") == 0 || strcmp(second, "-") == 0)
		return false;

	g_autofree char *first_name = g_canonicalize_filename(first, NULL);
	g_autofree char *second_name = g_canonicalize_filename(second, NULL);
	struct stat one, other;

	if (stat(first, &one) != 0 || stat(second, &other) != 0)
		return strcmp(first_name, second_name) == 0;
	return S_ISREG(one.st_mode) && one.st_dev == other.st_dev && one.st_ino == other.st_ino &&
	       !(names_descriptor(first_name) && names_descriptor(second_name));
}

bool outfile_all_differ(const char *const paths[], size_t count)
{
	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < i; j++) {
			if (outfile_is_same(paths[i], paths[j])) {
				diag_error("two outputs would both be written to %s", paths[i]);
				return false;
			}
		}
	}
	return true;
}

bool outfile_is_screen(FILE *stream)
{
	const char *terminal = g_getenv("TERM");

	return isatty(fileno(stream)) && terminal && strcmp(terminal, "dumb") != 0;
}

int outfile_columns(FILE *stream)
{
	const char *asked = g_getenv("COLUMNS");
	struct winsize size = { 0 };
	guint64 columns;

	if (asked && g_ascii_string_to_unsigned(asked, 10, 1, G_MAXUINT16, &columns, NULL))
		return (int)columns;
	ioctl(fileno(stream), TIOCGWINSZ, &size);
	return size.ws_col;
}

struct outfile *outfile_open(const char *path)
{
	if (outfile_is_precious(path))
		return NULL;

	struct outfile *file = g_new0(struct outfile, 1);

	file->path = g_strdup(path);
	file->stream = open_stream(file);
	if (!file->stream) {
		diag_error("cannot write %s: %s", path, strerror(errno));
		outfile_free(file);
		return NULL;
	}
	return file;
}

FILE *outfile_stream(const struct outfile *file)
{
	return file->stream;
}

int outfile_commit(struct outfile *file)
{
	int err = fflush(file->stream) != 0 ? -errno : ferror(file->stream) ? -EIO : 0;

	if (!err && file->temporary && fsync(fileno(file->stream)) != 0)
		err = -errno;
	if (file->stream != stdout && fclose(file->stream) != 0 && !err)
		err = -errno;
	if (!err && file->awaits_reader && file->held_bytes)
		err = write_held(file);
	if (!err && file->temporary && rename(file->temporary, file->path) != 0)
		err = -errno;
	if (err)
		diag_error("cannot write %s: %s",
			   strcmp(file->path, "-") == 0 ? "to stdout" : file->path, strerror(-err));
	outfile_free(file);
	return err;
}

void outfile_discard(struct outfile *file)
{
	if (file->stream != stdout)
		fclose(file->stream);
	outfile_free(file);
}
