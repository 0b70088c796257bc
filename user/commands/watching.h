/* watching: what `run` and `--pid` share: a collector with the view for people. */
#ifndef ACCOUNTD_WATCHING_H
#define ACCOUNTD_WATCHING_H

#include "collector/collector.h"

/* Settings before the options are read: no interval yet, so that one given can be told apart. */
struct settings watching_settings(void);

/* Completes the settings. Returns NULL after reporting why. */
struct collector *watching_open(struct settings *settings, bool launches);

bool watching_writes_to_stdout(const struct settings *settings);

#endif
