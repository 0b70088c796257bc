/* exec: brackets an exec for the launcher. Safe in a vfork child and in a signal handler. */
#ifndef ACCOUNTD_EXEC_H
#define ACCOUNTD_EXEC_H

/* The arguments are the program's own, and may point anywhere. It leaves errno alone. */
void exec_announce(const char *path, char *const argv[], char *const envp[]);

/* After an exec that returned. Returns the result, and leaves errno alone. */
int exec_failed(int result);

#endif
