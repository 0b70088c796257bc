/*
 * in_root: resolves a path as if a folder were the root, so that neither a link nor ".." leads out.
 *
 * openat2() does the same, but systemd's RestrictSUIDSGID= and older container runtimes refuse it.
 */
#ifndef ACCOUNTD_TARGET_IN_ROOT_H
#define ACCOUNTD_TARGET_IN_ROOT_H

/* Returns an O_PATH descriptor, which opens nothing, or a negative errno. */
int in_root_resolve(int root_fd, const char *path);

#endif
