/* gate_result_text: a gate's result for a terminal, a CI server and a job summary. Pure functions.
 */
#ifndef ACCOUNTD_GATE_RESULT_TEXT_H
#define ACCOUNTD_GATE_RESULT_TEXT_H

#include <stdio.h>

#include "gate/result.h"

void gate_result_write_text(FILE *out, const struct gate_result *result);
void gate_result_write_junit(FILE *out, const struct gate_result *result);
void gate_result_write_markdown(FILE *out, const struct gate_result *result);

const char *gate_status_tag(enum status status);     /* "FAIL", beside a finding */
const char *gate_status_outcome(enum status status); /* "failed", of the whole gate */

#endif
