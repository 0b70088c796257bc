/* ruling_text: a gate's ruling for a terminal, a CI server and a job summary. Pure functions. */
#ifndef ACCOUNTD_GATE_RESULT_TEXT_H
#define ACCOUNTD_GATE_RESULT_TEXT_H

#include <stdio.h>

#include "gate/result.h"

void ruling_write_text(FILE *out, const struct ruling *ruling);
void ruling_write_junit(FILE *out, const struct ruling *ruling);
void ruling_write_markdown(FILE *out, const struct ruling *ruling);

#endif
