/* pool_commands: reservations that a --pool command prints. source_pool_commands runs them. */
#ifndef ACCOUNTD_POOL_COMMANDS_H
#define ACCOUNTD_POOL_COMMANDS_H

#include <stdbool.h>
#include <stdint.h>

/* Takes one size, alone or after "name:" or "name=", amid any blank space. */
bool pool_parse_output(const char *output, int64_t *bytes);

#endif
