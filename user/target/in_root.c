#include "target/in_root.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40, MAX_DEPTH = 128 };

/*
 * Each step opens one name and follows nothing. ".." returns to a folder that is still held, and is
 * never asked of the kernel, so a folder that is moved meanwhile cannot lead out either.
 */
struct path_walk {
	int held[MAX_DEPTH]; /* from the root, which is the caller's, down to the last name */
	int depth;
	int links;
	GString *rest; /* of the path */
};

static void climb_to(struct path_walk *walk, int depth)
{
	while (walk->depth > depth)
		close(walk->held[walk->depth--]);
}

/* Puts the text of the link that was just opened in its place. */
static int follow_link(struct path_walk *walk)
{
	char text[PATH_MAX];
	ssize_t length = readlinkat(walk->held[walk->depth], "", text, sizeof(text));

	if (length <= 0)
		return length ? -errno : -ENOENT;
	if (++walk->links > MAX_LINKS)
		return -ELOOP;
	climb_to(walk, text[0] == '/' ? 0 : walk->depth - 1);
	g_string_prepend_len(walk->rest, text, length);
	return 0;
}

static int take_name(struct path_walk *walk, const char *name)
{
	struct stat status;

	if (strcmp(name, "..") == 0)
		climb_to(walk, MAX(walk->depth - 1, 0));
	if (strcmp(name, "..") == 0 || strcmp(name, ".") == 0 || !*name)
		return 0;
	if (walk->depth + 1 == MAX_DEPTH)
		return -ENAMETOOLONG;

	int fd = openat(walk->held[walk->depth], name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	walk->held[++walk->depth] = fd;
	if (fstat(fd, &status) != 0)
		return -errno;
	if (S_ISLNK(status.st_mode))
		return follow_link(walk);
	return walk->rest->len && !S_ISDIR(status.st_mode) ? -ENOTDIR : 0;
}

int in_root_resolve(int root_fd, const char *path)
{
	g_autoptr(GString) rest = g_string_new(path);
	struct path_walk walk = { .held = { root_fd }, .rest = rest };
	int result = !*path ? -ENOENT : rest->len >= PATH_MAX ? -ENAMETOOLONG : 0;

	while (!result && rest->len) {
		size_t slashes = strspn(rest->str, "/"), length = strcspn(rest->str + slashes, "/");
		g_autofree char *name = g_strndup(rest->str + slashes, length);

		g_string_erase(rest, 0, (gssize)(slashes + length));
		result = take_name(&walk, name);
	}
	if (!result && (result = fcntl(walk.held[walk.depth], F_DUPFD_CLOEXEC, 0)) < 0)
		result = -errno;
	climb_to(&walk, 0);
	return result;
}
