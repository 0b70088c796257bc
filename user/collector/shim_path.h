/* shim_path: where the libaccountd.so that came with this executable is. */
#ifndef ACCOUNTD_COLLECTOR_SHIM_PATH_H
#define ACCOUNTD_COLLECTOR_SHIM_PATH_H

/* An absolute path, to g_free(); or NULL after reporting that there is none. */
char *shim_path_find(void);

#endif
