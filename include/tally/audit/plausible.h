/* Whether a machine could have measured what a source reports. */
#pragma once

#include "tally/wire/facts.h"

/* Takes the facts of one event of one source, summed over any range. */
bool tally_facts_are_plausible(const struct tally_facts *facts, const char *event);
/* The same for one window, which may report the losses of a stall that came before it. */
bool tally_window_is_plausible(const struct tally_facts *facts, const char *event);
