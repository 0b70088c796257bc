/* userfile: reads a small text file that a person may have edited. */
#ifndef ACCOUNTD_GATE_USERFILE_H
#define ACCOUNTD_GATE_USERFILE_H

/* Returns its UTF-8 text less any byte order mark, for g_free(); or NULL after reporting why. */
char *userfile_read(const char *path, const char *what);

#endif
