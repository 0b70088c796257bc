#include "recording/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/outfile.h"

struct claim {
	char *path; /* with links resolved, as SQLite names its side files */
	int fd;
	bool unused; /* we made the file, and have written nothing to it */
};

/* The lock is on the first byte, which SQLite's own locks never cover. */
static const struct flock FIRST_BYTE = { .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1 };

bool claim_is_held(int fd)
{
	struct flock lock = FIRST_BYTE;

	return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static int open_existing(const char *path, bool overwrite)
{
	struct stat status;

	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
		diag_error("cannot record to %s: a recording must be a regular file", path);
		return -1;
	}
	if (!overwrite) {
		diag_error("%s exists already", path);
		diag_hint("record to another name, or give --overwrite to replace it");
		return -1;
	}

	int fd = open(path, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		diag_error("cannot record to %s: %s", path, strerror(errno));
	return fd;
}

struct claim *claim_take(const char *path, bool overwrite)
{
	if (strcmp(path, "-") == 0) {
		diag_error("cannot record to stdout: a recording must be a regular file");
		diag_hint("--jsonl - streams the readings");
		return NULL;
	}

	int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	bool made = fd >= 0;
	struct flock lock = FIRST_BYTE;

	if (!made && errno == EEXIST)
		fd = open_existing(path, overwrite);
	else if (!made)
		diag_error("cannot record to %s: %s", path, strerror(errno));
	if (fd < 0)
		return NULL;

	char *real = fcntl(fd, F_OFD_SETLK, &lock) == 0 ? realpath(path, NULL) : NULL;

	if (!real) {
		diag_error("cannot record to %s: %s", path,
			   errno == EAGAIN ? "another collector is writing it" : strerror(errno));
		close(fd);
		return NULL;
	}

	struct claim *claim = g_new(struct claim, 1);

	*claim = (struct claim){ real, fd, made };
	return claim;
}

int claim_empty(struct claim *claim)
{
	static const char *const suffixes[] = { "-wal", "-shm", "-journal" };

	for (size_t i = 0; !claim->unused && i < G_N_ELEMENTS(suffixes); i++) {
		g_autofree char *side = g_strconcat(claim->path, suffixes[i], NULL);

		unlink(side);
	}
	claim->unused = false;
	return ftruncate(claim->fd, 0) == 0 ? 0 : -errno;
}

void claim_release(struct claim *claim)
{
	if (!claim)
		return;
	if (claim->unused)
		unlink(claim->path);
	close(claim->fd);
	free(claim->path);
	g_free(claim);
}

bool claim_collides(const char *path, const char *output)
{
	if (!outfile_is_same(path, output) || access(path, F_OK) != 0)
		return false;
	diag_error("cannot write %s: it is the recording itself", output);
	return true;
}
